// The loops that vector_loops.cc lacks: integers, most casts, and the C library's functions. They
// are compiled once and left to the compiler to vectorise, since there are several hundred.
#include "kernels/cpu/program/loops.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>

#include "kernels/cpu/program/vector_loops.h"

namespace opserve::cpu {
namespace {

using enum Opcode;

// Bools are read and written as bytes, since the unused tail of a block holds arbitrary bits.
template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

// The type that arithmetic on T is done in. For integers it is unsigned, so that it wraps.
template <typename T>
using Computed = std::conditional_t<std::is_integral_v<T>,
                                    std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>,
                                    std::conditional_t<sizeof(T) == 8, double, float>>;

template <typename T>
Computed<T> Bits(T integer) {
  return static_cast<std::make_unsigned_t<T>>(integer);
}

template <typename T>
T IntegerQuotient(T a, T b) {
  using Limits = std::numeric_limits<T>;
  if (b == 0) return a == 0 ? 0 : a > 0 ? Limits::max() : Limits::min();
  if (Limits::is_signed && b == static_cast<T>(-1)) return -Bits(a);
  return a / b;
}

template <typename T>
T IntegerRemainder(T a, T b) {
  return b == 0 || (std::is_signed_v<T> && b == static_cast<T>(-1)) ? 0 : a % b;
}

template <typename T>
T IntegerPower(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0 && base != -1) return IntegerQuotient<T>(1, base);
  }
  Computed<T> square = Bits(base);
  Computed<T> power = 1;
  for (auto bits = Bits(exponent); bits != 0; bits >>= 1) {
    if (bits % 2 == 1) power *= square;
    square *= square;
  }
  return power;
}

template <Opcode kOpcode, typename T>
  requires std::is_integral_v<T>
T Apply(T a, T b) {
  const Computed<T> x = Bits(a), y = Bits(b);
  switch (kOpcode) {
    case kNeg: return -x;
    case kAbs: return a > 0 ? x : std::is_signed_v<T> ? -x : 0;
    case kRelu: return std::max<T>(a, 0);
    case kAdd: return x + y;
    case kSub: return x - y;
    case kMul: return x * y;
    case kDiv: return IntegerQuotient(a, b);
    case kMaximum: return std::max(a, b);
    case kMinimum: return std::min(a, b);
    case kRemainder: return IntegerRemainder(a, b);
    case kEqual: return a == b;
    case kLess: return a < b;
    case kLessEqual: return a <= b;
    case kKeep: return b != 0 ? a : 0;
    default: return IntegerPower(a, b);
  }
}

// Squares and cubes are common, and far cheaper as multiplies.
template <typename T>
T Power(T x, T y) {
  if (y == 2) return x * x;
  if (std::is_same_v<T, float> && y == 3) return static_cast<T>(double{x} * x * x);
  return std::pow(x, y);
}

double Sigmoid(double x) {
  const double small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

double Gelu(double x) {
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * Sigmoid(kScale * (x + 0.044715 * x * x * x));
}

template <Opcode kOpcode, typename T>
  requires(!std::is_integral_v<T>)
T Apply(T a, T b) {
  const auto x = static_cast<Computed<T>>(a), y = static_cast<Computed<T>>(b);
  switch (kOpcode) {
    case kExp: return static_cast<T>(std::exp(x));
    case kLog: return static_cast<T>(std::log(x));
    case kTanh: return static_cast<T>(std::tanh(x));
    case kSigmoid: return static_cast<T>(Sigmoid(x));
    case kGelu: return static_cast<T>(Gelu(x));
    case kErf: return static_cast<T>(std::erf(x));
    case kSin: return static_cast<T>(std::sin(x));
    case kCos: return static_cast<T>(std::cos(x));
    case kRemainder: return static_cast<T>(std::fmod(x, y));
    default: return static_cast<T>(Power(x, y));
  }
}

template <typename To, typename From>
Stored<To> Convert(From value, From /*unused*/) {
  if constexpr (std::is_same_v<To, bool>) {
    return value != From{0};
  } else if constexpr (std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else {
    const auto x = static_cast<Computed<From>>(value);
    if constexpr (std::is_integral_v<To>) {
      using Limits = std::numeric_limits<To>;
      if (x >= static_cast<Computed<From>>(Limits::max())) return Limits::max();
      if (x <= static_cast<Computed<From>>(Limits::min())) return Limits::min();
      if (std::isnan(x)) return 0;
    }
    return static_cast<To>(x);
  }
}

template <typename From, typename To, To (*kFunction)(From, From)>
void ScalarLoop(Operand a, Operand b, std::byte* result, int64_t count) {
  Blocks<From, To> block(a, b, result, count);
  do {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (int64_t i = 0; i < kBlock; ++i) block.result()[i] = kFunction(block.a()[i], block.b()[i]);
  } while (block.Next());
}

template <typename T, Opcode... kOpcodes>
Loop FindLoop(Opcode opcode) {
  Loop loop = nullptr;
  ((loop = opcode == kOpcodes ? Loop{ScalarLoop<T, T, Apply<kOpcodes, T>>} : loop), ...);
  return loop;
}

template <typename T, Opcode kOpcode>
void FoldEachRow(const std::byte* values, int64_t rows, int64_t columns, std::byte* result) {
  const T* row = reinterpret_cast<const T*>(values);
  for (int64_t r = 0; r < rows; ++r, row += columns) {
    T total = row[0];
    for (int64_t i = 1; i < columns; ++i) total = Apply<kOpcode>(total, row[i]);
    reinterpret_cast<T*>(result)[r] = total;
  }
}

template <typename T, Opcode kOpcode>
void FoldEachColumn(const std::byte* __restrict values, int64_t rows, int64_t columns,
                    std::byte* __restrict result) {
  const T* row = reinterpret_cast<const T*>(values);
  T* totals = reinterpret_cast<T*>(result);
  std::copy_n(row, columns, totals);
  for (int64_t r = 1; r < rows; ++r) {
    row += columns;
    for (int64_t i = 0; i < columns; ++i) totals[i] = Apply<kOpcode>(totals[i], row[i]);
  }
}

template <typename T, Opcode... kOpcodes>
Folds FindFolds(Opcode opcode) {
  Folds folds;
  ((folds =
        opcode == kOpcodes ? Folds{FoldEachRow<T, kOpcodes>, FoldEachColumn<T, kOpcodes>} : folds),
   ...);
  return folds;
}

}  // namespace

Loop LoopFor(Opcode opcode, DType dtype) {
  if (const Loop loop = VectorLoopFor(opcode, dtype)) return loop;
  return VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_integral_v<T>) {
      return FindLoop<Stored<T>, kNeg, kAbs, kRelu, kAdd, kSub, kMul, kDiv, kMaximum, kMinimum,
                      kPow, kRemainder, kEqual, kLess, kLessEqual, kKeep>(opcode);
    } else if constexpr (std::is_same_v<T, double>) {
      return FindLoop<T, kExp, kLog, kTanh, kSigmoid, kGelu, kErf, kSin, kCos, kPow, kRemainder>(
          opcode);
    } else {
      return FindLoop<T, kPow, kRemainder>(opcode);
    }
  });
}

Loop CastLoopFor(DType from, DType to) {
  if (const Loop loop = VectorCastLoopFor(from, to)) return loop;
  return VisitDType(from, [&]<typename From>(std::type_identity<From>) {
    return VisitDType(to, []<typename To>(std::type_identity<To>) -> Loop {
      return ScalarLoop<Stored<From>, Stored<To>, Convert<To, Stored<From>>>;
    });
  });
}

Folds FoldsFor(Opcode opcode, DType dtype) {
  return VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_integral_v<T>) {
      return FindFolds<Stored<T>, kAdd, kMul, kMaximum, kMinimum>(opcode);
    } else {
      return VectorFoldsFor(opcode, dtype);
    }
  });
}

}  // namespace opserve::cpu
