#include "kernels/ops/lib/recurrent_body.h"

#include <cmath>

#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/quantize.h"
#include "kernels/ops/lib/shape.h"

namespace opserve::ops {
namespace {

using enum Opcode;
using enum Recurrence::Input;
using Cell = Recurrence::Cell;

Expr Activate(const GateActivation& activation, Expr x) {
  using Kind = GateActivation::Kind;
  const auto [kind, alpha, beta] = activation;
  switch (kind) {
    case Kind::kSigmoid: return x.Apply(kSigmoid);
    case Kind::kTanh: return x.Apply(kTanh);
    case Kind::kRelu: return x.Apply(kRelu);
    case Kind::kAffine: return x * alpha + beta;
    case Kind::kLeakyRelu: return LeakyRelu(x, alpha);
    case Kind::kThresholdedRelu: return Where(Less(x, alpha), x.Scalar(0), x);
    case Kind::kScaledTanh: return (x * beta).Apply(kTanh) * alpha;
    case Kind::kHardSigmoid: return HardSigmoid(x, alpha, beta);
    case Kind::kElu: return Elu(x, alpha);
    case Kind::kSoftsign: return x / (1 + x.Apply(kAbs));
    case Kind::kSoftplus: break;
  }
  return Softplus(x);
}

// One direction, on matrices with a row for each sequence.
class Unrolling {
 public:
  Unrolling(const Recurrence& recurrence, const RecurrenceOperands& operands, int direction)
      : recurrence_(recurrence),
        operands_(operands),
        direction_(direction),
        products_(operands[kProducts].value()),  // NOLINT(*-optional-access)
        weights_(Own(kWeights).value()),         // NOLINT(*-optional-access)
        steps_(products_.dim(0)),
        batch_(products_.dim(1)),
        units_(weights_.dim(1)),
        lengths_(operands[kLengths]) {}

  // The hidden states [T,B,H], the last one, and the last cell state.
  Exprs Run() const {
    const Expr zeros = Full(products_.builder(), {products_.dtype(), {batch_, units_}}, 0);
    State state{Own(kHidden).value_or(zeros), Own(kCell).value_or(zeros)};
    const Expr products = InOrder(products_.Slice(2, direction_, 1).Squeeze({2}));
    Exprs outputs;
    for (int64_t step = 0; step < steps_; ++step) {
      // Padding is replaced, so that a NaN there reaches no gradient.
      const Expr x = WhereLonger(step, products.Slice(0, step, 1).Squeeze({0}), zeros.Scalar(0));
      const State next = Step(x, {step == 0 ? state.hidden : outputs.back(), state.cell});
      state = {WhereLonger(step, next.hidden, state.hidden),
               WhereLonger(step, next.cell, state.cell)};
      outputs.push_back(WhereLonger(step, next.hidden, zeros));
    }
    return {InOrder(Stack(outputs, 0)), state.hidden, state.cell};
  }

 private:
  struct State {
    Expr hidden, cell;
  };

  // This direction's part of an operand whose first axis is the directions.
  std::optional<Expr> Own(Recurrence::Input input) const {
    const std::optional<Expr>& all = operands_[input];
    return all ? std::optional(all->Slice(0, direction_, 1).Squeeze({0})) : std::nullopt;
  }

  Expr WhereLonger(int64_t steps, Expr chosen, Expr otherwise) const {
    return lengths_ ? Where(Less(steps, lengths_->AlongAxis(0, 2)), chosen, otherwise) : chosen;
  }

  // Exchanges the order of time and that of the steps, in [T,B,...].
  Expr InOrder(Expr x) const {
    if (!recurrence_.IsReversed(direction_)) return x;
    if (!lengths_) return Reverse(x, 0);
    const Expr times = Arange(x.builder(), steps_).AlongAxis(0, 2);
    const Expr lengths = Min(lengths_->Cast(DType::kInt64), steps_);
    const Expr sources = Where(Less(times, lengths), lengths - 1 - times, times);
    return x.Reshape({steps_ * batch_, x.dim(2)})
        .Gather(sources * batch_ + Arange(x.builder(), batch_), 0);
  }

  Expr Part(Expr x, int gate) const { return x.Slice(x.rank() - 1, gate * units_, units_); }

  // The weights of `count` gates times `factors`.
  Expr Multiply(Expr factors, int first_gate, int count) const {
    const Expr matrix = weights_.Slice(0, first_gate * units_, count * units_).Transpose({1, 0});
    const std::optional<Expr> scales = Own(kScales);
    return scales ? MatMulOfLevels(factors, matrix, *scales) : MatMul(factors, matrix);
  }

  Expr Gate(int activation, Expr x) const {
    const double clip = recurrence_.clip;
    return Activate(recurrence_.activations[direction_][activation],
                    std::isinf(clip) ? x : Clamp(x, -clip, clip));
  }

  State Step(Expr x, State state) const {
    if (recurrence_.cell == Cell::kGru) return {StepGru(x, state.hidden), state.cell};
    const Expr sums = x + Multiply(state.hidden, 0, recurrence_.gates());
    if (recurrence_.cell == Cell::kLstm) return StepLstm(sums, state.cell);
    return {Gate(0, sums), state.cell};
  }

  Expr StepGru(Expr x, Expr hidden) const {
    const Expr gates = Gate(0, x.Slice(1, 0, 2 * units_) + Multiply(hidden, 0, 2));
    const Expr update = Part(gates, 0), reset = Part(gates, 1);
    Expr recalled = Multiply(recurrence_.linear_before_reset ? hidden : reset * hidden, 2, 1);
    if (const std::optional<Expr> bias = Own(kResetBias)) recalled = recalled + *bias;
    if (recurrence_.linear_before_reset) recalled = reset * recalled;
    return (1 - update) * Gate(1, Part(x, 2) + recalled) + update * hidden;
  }

  State StepLstm(Expr sums, Expr cell) const {
    const std::optional<Expr> peepholes = Own(kPeepholes);
    const auto gate = [&](int index, Expr seen) {
      const Expr sum = Part(sums, index);
      return Gate(0, peepholes ? sum + Part(*peepholes, index) * seen : sum);
    };
    const Expr input = gate(0, cell),
               forget = recurrence_.couples_gates ? 1 - input : gate(2, cell);
    const Expr next = forget * cell + input * Gate(1, Part(sums, 3));
    return {gate(1, next) * Activate(recurrence_.activations[direction_][2], next), next};
  }

  const Recurrence& recurrence_;
  const RecurrenceOperands& operands_;
  const int direction_;
  const Expr products_, weights_;
  const int64_t steps_, batch_, units_;
  const std::optional<Expr> lengths_;
};

}  // namespace

Exprs RecurrenceBody(const Recurrence& recurrence, const RecurrenceOperands& operands) {
  Exprs outputs, hidden, cell;
  for (int direction = 0; direction < recurrence.directions(); ++direction) {
    const Exprs results = Unrolling(recurrence, operands, direction).Run();
    outputs.push_back(results[0]);
    hidden.push_back(results[1]);
    cell.push_back(results[2]);
  }
  Exprs results = {Stack(outputs, 2), Stack(hidden, 0)};
  if (recurrence.cell == Cell::kLstm) results.push_back(Stack(cell, 0));
  return results;
}

Expr MatMulOfLevels(Expr x, Expr levels, Expr scales) {
  const Quantized q = QuantizeDynamically(x);
  return MatMul(Centred(q.values, q.by.zero_point, x.dtype()), levels) * (q.by.scale * scales);
}

}  // namespace opserve::ops
