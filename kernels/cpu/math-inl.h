// Functions of float32 vectors. Their relative error is a few units in the last place over the
// whole range, subnormals included, and they give IEEE results for infinities and NaN.
//
// Include it after <hwy/foreach_target.h>; like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_MATH_INL_H_
#undef OPSERVE_CPU_MATH_INL_H_
#else
#define OPSERVE_CPU_MATH_INL_H_
#endif

#include <numbers>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE::math {

using Tag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<Tag>;
using Floats = hn::Vec<Tag>;
using Ints = hn::Vec<IntTag>;

// ln 2 in two parts. The first is so short that its product with any exponent is exact.
inline constexpr float kLn2High = 355.0f / 512;
inline constexpr float kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);

HWY_INLINE Floats All(float value) { return hn::Set(Tag(), value); }

// The coefficients start with the constant one.
template <typename... Rest>
HWY_INLINE Floats Polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return All(first);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, All(first));
  }
}

// Keeps NaN.
HWY_INLINE Floats AtMost(Floats x, float limit) {
  return hn::IfThenElse(hn::Gt(x, All(limit)), All(limit), x);
}

// For n in [-126, 127].
HWY_INLINE Floats PowerOfTwo(Ints n) {
  return hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::Add(n, hn::Set(IntTag(), 127))));
}

// e^x = 2^exponent * (1 + fraction)
struct Exponential {
  Ints exponent;
  Floats fraction;
};

HWY_INLINE Exponential SplitExponential(Floats x) {
  // Adding this rounds to an integer, which then stands in the low bits.
  const Floats shift = All(0x1.8p23f);
  const Floats shifted = hn::MulAdd(x, All(std::numbers::log2e_v<float>), shift);
  const Floats n = hn::Sub(shifted, shift);
  const Floats r = hn::NegMulAdd(n, All(kLn2Low), hn::NegMulAdd(n, All(kLn2High), x));
  const Floats series =
      Polynomial(r, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720, 1.0f / 5040);
  return {hn::Sub(hn::BitCast(IntTag(), shifted), hn::BitCast(IntTag(), shift)),
          hn::MulAdd(hn::Mul(r, r), series, r)};
}

// For x in [-104, 89], at whose ends float32 underflows and overflows. Scaling in two steps gets
// there, and rounds a subnormal once.
HWY_INLINE Floats ExpInRange(Floats x) {
  const Exponential e = SplitExponential(x);
  const Ints half = hn::ShiftRight<1>(e.exponent);
  const Floats scale = PowerOfTwo(half);
  return hn::Mul(hn::MulAdd(e.fraction, scale, scale), PowerOfTwo(hn::Sub(e.exponent, half)));
}

HWY_INLINE Floats Exp(Floats x) {
  return ExpInRange(hn::IfThenElse(hn::Lt(x, All(-104)), All(-104), AtMost(x, 89)));
}

// (e^2x - 1) / (e^2x + 1), with a numerator that does not cancel near 0.
HWY_INLINE Floats Tanh(Floats x) {
  const Floats magnitude = AtMost(hn::Abs(x), 10);
  const Exponential e = SplitExponential(hn::Add(magnitude, magnitude));
  const Floats scale = PowerOfTwo(e.exponent);
  const Floats numerator = hn::MulAdd(e.fraction, scale, hn::Sub(scale, All(1)));
  return hn::CopySign(hn::Div(numerator, hn::Add(numerator, All(2))), x);
}

HWY_INLINE Floats Sigmoid(Floats x) {
  const Floats small = ExpInRange(hn::Neg(AtMost(hn::Abs(x), 104)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, All(0)), small, All(1)), hn::Add(small, All(1)));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u. Far out on that side, the
// rounding of u itself costs up to 1e-5 of the tiny result.
HWY_INLINE Floats Gelu(Floats x) {
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Floats slope =
      Polynomial(hn::Mul(x, x), static_cast<float>(kScale), static_cast<float>(kScale * 0.044715));
  return hn::Mul(x, Sigmoid(hn::Mul(x, slope)));
}

// With x = 2^n * (1 + f) and s = f / (2 + f), log(1 + f) is 2 atanh(s), and 2s is f - s f.
HWY_INLINE Floats Log(Floats x) {
  const Tag d;
  const auto is_subnormal = hn::Lt(x, All(0x1p-126f));
  const Ints bits =
      hn::BitCast(IntTag(), hn::IfThenElse(is_subnormal, hn::Mul(x, All(0x1p23f)), x));
  const Ints lowest = hn::BitCast(IntTag(), All(std::numbers::sqrt2_v<float> / 2));
  const Ints exponent = hn::ShiftRight<23>(hn::Sub(bits, lowest));
  const Floats n = hn::Sub(hn::ConvertTo(d, exponent), hn::IfThenElseZero(is_subnormal, All(23)));
  const Floats f = hn::Sub(hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(exponent))), All(1));

  const Floats s = hn::Div(f, hn::Add(f, All(2)));
  const Floats z = hn::Mul(s, s);
  const Floats series = Polynomial(z, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9);
  const Floats log1p = hn::NegMulAdd(s, hn::NegMulAdd(z, series, f), f);
  Floats result = hn::MulAdd(n, All(kLn2High), hn::MulAdd(n, All(kLn2Low), log1p));

  result = hn::IfThenElse(hn::Lt(x, hn::Inf(d)), result, x);
  result = hn::IfThenElse(hn::Eq(x, All(0)), hn::Neg(hn::Inf(d)), result);
  return hn::IfThenElse(hn::Lt(x, All(0)), hn::NaN(d), result);
}

}  // namespace opserve::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_MATH_INL_H_
