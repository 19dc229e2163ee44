// The table of scalar functions. A row is all that a function needs: the opcode, the loops of every
// back end, the compiler's costs, the error bounds of `compare`, the gradients and the tests all
// come from it.
//
// nvcc compiles this file too, so definitions may use only the language and <cmath>.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#ifdef __CUDACC__
#define OPSERVE_SCALAR_INLINE __device__ __forceinline__
#else
#define OPSERVE_SCALAR_INLINE inline
#endif

// ROW(name, operand count, Domain, Cost, error in ulps, Quirk, definition, gradients...)
//
// The definition is an expression of the operands `a`, `b` and `c`. They have type T, an integer or
// a float of at least 32 bits, and so does the result. An error of 0 means that every back end
// gives the same bits.
//
// There is a gradient for each operand, or none if the function is flat wherever it is continuous.
// Each is a formula of ops::Expr: of the operands, the result `y` and its gradient `g`.
// clang-format off
#define OPSERVE_SCALAR_FUNCTIONS(ROW)                                                             \
  ROW(Neg,       1, kNumbers, kCheap,    0,  kNone,    -Wrapping(a), -g)                          \
  ROW(Abs,       1, kNumbers, kCheap,    0,  kNone,    Magnitude(a),                              \
      Masked(Less(0, a), g) - Masked(Less(a, 0), g))                                              \
  ROW(Sign,      1, kNumbers, kCheap,    0,  kJumps,   Sign(a))                                   \
  ROW(Relu,      1, kNumbers, kCheap,    0,  kNone,    IsNegative(a) ? 0 : a,                     \
      Masked(Less(0, y), g))                                                                      \
  ROW(Relu6,     1, kFloats,  kCheap,    0,  kNone,    a < 0 ? 0 : a > 6 ? 6 : a,                 \
      Masked(Less(0, a) * AtMost(a, 6), g))                                                       \
  ROW(HardSwish, 1, kFloats,  kCheap,    16, kCancels, HardSwish(a),                              \
      Where(Less(a, 3), Masked(Less(-3, a), g * (a / 3 + 0.5)), g))                               \
  ROW(Sqrt,      1, kFloats,  kDivision, 0,  kNone,    std::sqrt(a), g / (2 * y))                 \
  ROW(Exp,       1, kFloats,  kSeries,   16, kNone,    std::exp(a), g * y)                        \
  ROW(Expm1,     1, kFloats,  kLibrary,  16, kNone,    std::expm1(a), g * a.Apply(kExp))          \
  ROW(Log,       1, kFloats,  kSeries,   16, kNone,    std::log(a), g / a)                        \
  ROW(Log1p,     1, kFloats,  kLibrary,  16, kNone,    std::log1p(a), g / (1 + a))                \
  ROW(Tanh,      1, kFloats,  kSeries,   16, kNone,    std::tanh(a), g * (1 - y * y))             \
  ROW(Sigmoid,   1, kFloats,  kSeries,   16, kNone,    Sigmoid(a), g * y * (1 - y))               \
  ROW(Gelu,      1, kFloats,  kSeries,   16, kCancels, a * Sigmoid(GeluLogit(a)),                 \
      g * GeluSlope(a))                                                                           \
  ROW(Erf,       1, kFloats,  kSeries,   16, kNone,    std::erf(a), g * ErfSlope(a))              \
  ROW(Erfc,      1, kFloats,  kLibrary,  16, kNone,    std::erfc(a), -g * ErfSlope(a))            \
  ROW(Sin,       1, kFloats,  kLibrary,  16, kCancels, std::sin(a), g * a.Apply(kCos))            \
  ROW(Cos,       1, kFloats,  kLibrary,  16, kCancels, std::cos(a), -g * a.Apply(kSin))           \
  ROW(Tan,       1, kFloats,  kLibrary,  16, kJumps,   std::tan(a), g * (1 + y * y))              \
  ROW(Asin,      1, kFloats,  kLibrary,  16, kNone,    std::asin(a),                              \
      g / ((1 - a) * (1 + a)).Apply(kSqrt))                                                       \
  ROW(Acos,      1, kFloats,  kLibrary,  16, kNone,    std::acos(a),                              \
      -g / ((1 - a) * (1 + a)).Apply(kSqrt))                                                      \
  ROW(Atan,      1, kFloats,  kLibrary,  16, kNone,    std::atan(a), g / (1 + a * a))             \
  ROW(Sinh,      1, kFloats,  kLibrary,  16, kNone,    std::sinh(a), g * a.Apply(kCosh))          \
  ROW(Cosh,      1, kFloats,  kLibrary,  16, kNone,    std::cosh(a), g * a.Apply(kSinh))          \
  ROW(Asinh,     1, kFloats,  kLibrary,  16, kNone,    std::asinh(a), g / y.Apply(kCosh))         \
  ROW(Acosh,     1, kFloats,  kLibrary,  16, kNone,    std::acosh(a), g / y.Apply(kSinh))         \
  ROW(Atanh,     1, kFloats,  kLibrary,  16, kNone,    std::atanh(a), g / ((1 - a) * (1 + a)))    \
  ROW(Floor,     1, kFloats,  kCheap,    0,  kJumps,   std::floor(a))                             \
  ROW(Round,     1, kFloats,  kCheap,    0,  kJumps,   std::rint(a))                              \
  ROW(Add,       2, kNumbers, kCheap,    0,  kNone,    Wrapping(a) + Wrapping(b), g, g)           \
  ROW(Sub,       2, kNumbers, kCheap,    0,  kNone,    Wrapping(a) - Wrapping(b), g, -g)          \
  ROW(Mul,       2, kNumbers, kCheap,    0,  kNone,    Wrapping(a) * Wrapping(b), g * b, g * a)   \
  ROW(Div,       2, kNumbers, kDivision, 0,  kNone,    Quotient(a, b), g / b, -g * y / b)         \
  ROW(Maximum,   2, kNumbers, kCheap,    0,  kNone,    a > b || IsNan(a) ? a : b,                 \
      ShareOfLarger(a, b, g), ShareOfLarger(b, a, g))                                             \
  ROW(Minimum,   2, kNumbers, kCheap,    0,  kNone,    a < b || IsNan(a) ? a : b,                 \
      ShareOfLarger(b, a, g), ShareOfLarger(a, b, g))                                             \
  ROW(LeakyRelu, 2, kNumbers, kCheap,    0,  kNone,    a > 0 ? a : T(Wrapping(a) * Wrapping(b)),  \
      Where(Less(0, a), g, g * b), Where(Less(0, a), g.Scalar(0), g * a))                         \
  ROW(Pow,       2, kNumbers, kSeries,   16, kNone,    Power(a, b),                               \
      Masked(Not(Equal(b, 0)), g * b * a.Apply(kPow, b - 1)),                                     \
      Masked(HasLogarithm(a), g * y * a.Apply(kLog)))                                             \
  ROW(Remainder, 2, kNumbers, kLibrary,  0,  kJumps,   Remainder(a, b),                           \
      g, -g * ((a - y) / b).Apply(kRound))                                                        \
  ROW(Atan2,     2, kFloats,  kLibrary,  16, kJumps,   std::atan2(a, b),                          \
      g * b / (a * a + b * b), -g * a / (a * a + b * b))                                          \
  ROW(BitAnd,    2, kIntegers, kCheap,   0,  kNone,    a & b)                                     \
  ROW(BitOr,     2, kIntegers, kCheap,   0,  kNone,    a | b)                                     \
  ROW(BitXor,    2, kIntegers, kCheap,   0,  kNone,    a ^ b)                                     \
  ROW(ShiftLeft, 2, kIntegers, kCheap,   0,  kNone,    IsShift(b) ? Wrapping(a) << b : 0)         \
  ROW(ShiftRight, 2, kIntegers, kCheap,  0,  kNone,    IsShift(b) ? a >> b : -T(IsNegative(a)))   \
  ROW(Gcd,       2, kIntegers, kLibrary, 0,  kNone,    Gcd(a, b))                                 \
  ROW(Equal,     2, kNumbers, kCheap,    0,  kJumps,   a == b)                                    \
  ROW(Less,      2, kNumbers, kCheap,    0,  kJumps,   a < b)                                     \
  ROW(LessEqual, 2, kNumbers, kCheap,    0,  kJumps,   a <= b)                                    \
  ROW(Select,    3, kAll,     kCheap,    0,  kNone,    a != 0 ? b : c,                            \
      g.Scalar(0), Where(a, g, g.Scalar(0)), Where(a, g.Scalar(0), g))
// clang-format on

namespace opserve::scalar {

// The dtypes that a function takes. Only kAll includes bool.
enum class Domain : uint8_t { kFloats, kIntegers, kNumbers, kAll };

enum class Cost : uint8_t {
  kCheap,     // A few machine instructions, so fusion may compute it more than once.
  kDivision,  // One slow machine instruction.
  kSeries,    // A polynomial, and common in networks. CUDA inlines a float32 copy per lane.
  kLibrary,   // Anything longer or rarer. CUDA calls one float64 copy, which costs no registers.
};

// What `compare` must allow for, on floats.
enum class Quirk : uint8_t {
  kNone,
  kJumps,    // The least change of an operand can move the result by any amount.
  kCancels,  // Near its zeros, the error is absolute rather than relative.
};

// What the definitions are written with.

template <typename T>
inline constexpr T kHighest = std::numeric_limits<T>::max();
template <typename T>
inline constexpr T kLowest = std::numeric_limits<T>::lowest();

// An integer as an unsigned one that is not promoted, so that its arithmetic wraps.
template <typename T>
OPSERVE_SCALAR_INLINE auto Wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>{std::make_unsigned_t<T>(x)};
  } else {
    return x;
  }
}

template <typename T>
OPSERVE_SCALAR_INLINE bool IsNegative(T x) {
  if constexpr (std::is_signed_v<T>) {
    return x < 0;
  } else {
    return false;
  }
}

template <typename T>
OPSERVE_SCALAR_INLINE bool IsNan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

template <typename T>
OPSERVE_SCALAR_INLINE T Magnitude(T x) {
  if constexpr (std::is_integral_v<T>) {
    return IsNegative(x) ? static_cast<T>(-Wrapping(x)) : x;
  } else {
    return std::fabs(x);
  }
}

// NaN passes.
template <typename T>
OPSERVE_SCALAR_INLINE T Sign(T x) {
  return IsNan(x) ? x : static_cast<T>(int{x > 0} - int{IsNegative(x)});
}

// Any other count shifts all bits out.
template <typename T>
OPSERVE_SCALAR_INLINE bool IsShift(T count) {
  return Wrapping(count) < 8 * sizeof(T);
}

template <typename T>
OPSERVE_SCALAR_INLINE T Gcd(T a, T b) {
  auto x = Wrapping(Magnitude(a)), y = Wrapping(Magnitude(b));
  while (y != 0) {
    const auto rest = x % y;
    x = y;
    y = rest;
  }
  return static_cast<T>(x);
}

template <typename T>
OPSERVE_SCALAR_INLINE T HardSwish(T x) {
  return x * (std::fmin(std::fmax(x + 3, T{0}), T{6}) / 6);
}

// exp(-x) would overflow while the result is not yet 0.
template <typename T>
OPSERVE_SCALAR_INLINE T Sigmoid(T x) {
  const T small = std::exp(-std::fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

// 2u of GELU's tanh form. (1 + tanh(u)) / 2 is its sigmoid, which does not cancel for negative u.
template <typename T>
OPSERVE_SCALAR_INLINE T GeluLogit(T x) {
  constexpr T kTwiceRootOfTwoOverPi = 1.5957691216057308, kCubic = 0.044715;
  return kTwiceRootOfTwoOverPi * (x + kCubic * x * x * x);
}

// Integers truncate. Over 0 they give the largest value, the smallest or 0, by sign.
template <typename T>
OPSERVE_SCALAR_INLINE T Quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) return a == 0 ? 0 : a > 0 ? kHighest<T> : kLowest<T>;
    if (IsNegative(b) && b == static_cast<T>(-1)) return static_cast<T>(-Wrapping(a));
  }
  return a / b;
}

// With the sign of `a`. For integers it is 0 where `b` is 0.
template <typename T>
OPSERVE_SCALAR_INLINE T Remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 || (IsNegative(b) && b == static_cast<T>(-1)) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

// Exact for integers, where a negative exponent gives the Quotient of 1 and a power.
template <typename T>
OPSERVE_SCALAR_INLINE T Power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    if (IsNegative(exponent) && base != static_cast<T>(-1)) return Quotient<T>(1, base);
    auto square = Wrapping(base), power = Wrapping(T{1});
    for (auto bits = Wrapping(exponent); bits != 0; bits /= 2, square *= square) {
      if (bits % 2 == 1) power *= square;
    }
    return static_cast<T>(power);
  } else {
    return std::pow(base, exponent);
  }
}

}  // namespace opserve::scalar
