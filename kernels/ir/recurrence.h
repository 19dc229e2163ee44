// The contract of the recurrent composites: the steps of an RNN, a GRU or an LSTM over a batch of
// sequences, once the products of their inputs are known.
//
// nvcc compiles this file too, so it brings neither Abseil nor fmt.
#pragma once

#include "kernels/ir/scalar_functions.h"

namespace opserve {

struct GateActivation {
  enum class Kind : uint8_t {
    kSigmoid,
    kTanh,
    kRelu,
    kAffine,
    kLeakyRelu,
    kThresholdedRelu,
    kScaledTanh,
    kHardSigmoid,
    kElu,
    kSoftsign,
    kSoftplus,
  };

  // NaN passes.
  template <typename T>
  OPSERVE_SCALAR_INLINE T operator()(T x) const {
    const auto a = static_cast<T>(alpha), b = static_cast<T>(beta);
    switch (kind) {
      case Kind::kSigmoid: return scalar::Sigmoid(x);
      case Kind::kTanh: return std::tanh(x);
      case Kind::kRelu: return x < 0 ? 0 : x;
      case Kind::kAffine: return a * x + b;
      case Kind::kLeakyRelu: return x < 0 ? a * x : x;
      case Kind::kThresholdedRelu: return x < a ? 0 : x;
      case Kind::kScaledTanh: return a * std::tanh(b * x);
      case Kind::kHardSigmoid: return Clamped<T>(a * x + b, 0, 1);
      case Kind::kElu: return x < 0 ? a * std::expm1(x) : x;
      case Kind::kSoftsign: return x / (1 + std::fabs(x));
      case Kind::kSoftplus: break;
    }
    return (x > 0 ? x : 0) + std::log1p(std::exp(-std::fabs(x)));
  }

  // NaN passes.
  template <typename T>
  static OPSERVE_SCALAR_INLINE T Clamped(T x, T low, T high) {
    return x < low ? low : x > high ? high : x;
  }

  Kind kind = Kind::kTanh;
  double alpha = 0, beta = 0;
};

// Covers 0 and what it is given. A NaN stays in `high`.
template <typename T>
struct StateRange {
  OPSERVE_SCALAR_INLINE void Include(T x) {
    low = x < low ? x : low;
    high = x > high || scalar::IsNan(x) ? x : high;
  }

  T low = 0, high = 0;
};

// ONNX's DynamicQuantizeLinear.
template <typename T>
struct StateQuantizer {
  static constexpr int kLevels = 255;

  OPSERVE_SCALAR_INLINE explicit StateQuantizer(StateRange<T> range)
      : scale(range.high == range.low ? 1 : (range.high - range.low) / kLevels),
        zero_point(std::rint(-range.low / scale)) {}

  // The uint8 value less the zero point.
  OPSERVE_SCALAR_INLINE T operator()(T x) const {
    return GateActivation::Clamped<T>(std::rint(x / scale), -zero_point, kLevels - zero_point);
  }

  T scale, zero_point;
};

// There are T steps, B sequences, D directions, and H units of G gates each. Floats are all float32
// or all float64. The results are the hidden state at each step [T,B,D,H], the last hidden state
// [D,B,H], and for an LSTM the last cell state [D,B,H].
//
// With x a gate's part of the products, R its weights, and f, g and k a direction's activations:
//
//   RNN                     h = f(x + R h)
//   GRU, gates z, r, n      z = f(x + R h), and r likewise
//                           n = g(x + R (r * h)), or if linear_before_reset g(x + r * (R h + bias))
//                           h = (1 - z) * n + z * h
//   LSTM, gates i, o, e, n  i = f(x + R h + peephole * c), and e likewise, or 1 - i if coupled
//                           c = e * c + i * g(x + R h)
//                           h = f(x + R h + peephole * c) * k(c)
//
// The operands of f and g are first clipped. A sequence stops at its length, from which on its
// hidden states are given as 0, and a reversed one starts there.
struct Recurrence {
  enum class Cell : uint8_t { kRnn, kGru, kLstm };
  enum class Direction : uint8_t { kForward, kReverse, kBidirectional };

  // In their order. Those after the first two are optional, and count as zeros unless told.
  enum Input : uint8_t {
    kProducts,   // [T,B,D,G*H], with their biases.
    kWeights,    // [D,G*H,H]
    kHidden,     // [D,B,H], before the first step.
    kCell,       // Likewise, of an LSTM.
    kLengths,    // int32 [B], by default T. One outside [0, T] fails the run with kIndexOutOfRange.
    kPeepholes,  // [D,3*H], of an LSTM's first three gates.
    kResetBias,  // [D,H], of a GRU that is linear_before_reset.
    // [D,G*H], of a float32 LSTM. R h is then R q * (s * scales), where a StateQuantizer of scale s
    // makes q from h. After n steps, its range is that of the direction's sequences of n or more.
    kScales,
    kInputCount,
  };

  int gates() const { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }
  int directions() const { return direction == Direction::kBidirectional ? 2 : 1; }
  bool Has(Input input) const { return (inputs >> input & 1U) != 0; }

  OPSERVE_SCALAR_INLINE bool IsReversed(int64_t direction_index) const {
    return direction == Direction::kReverse || direction_index == 1;
  }

  Cell cell = Cell::kRnn;
  Direction direction = Direction::kForward;
  bool couples_gates = false;
  bool linear_before_reset = false;
  unsigned inputs = 0;  // A bit for each Input that the node has.
  double clip = std::numeric_limits<double>::infinity();
  GateActivation activations[2][3];  // f, g and k, of each direction.
};

}  // namespace opserve
