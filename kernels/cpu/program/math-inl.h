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

#include <cmath>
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

// Adding this rounds to an integer, which then stands in the low bits.
inline constexpr float kRoundingShift = 0x1.8p23f;

HWY_INLINE Floats All(float value) { return hn::Set(Tag(), value); }

// The coefficients start with the constant one.
template <typename V, typename... Rest>
HWY_INLINE V Polynomial(V x, hn::TFromV<V> first, Rest... rest) {
  const V constant = hn::Set(hn::DFromV<V>(), first);
  if constexpr (sizeof...(rest) == 0) {
    return constant;
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, constant);
  }
}

// These two keep NaN. x86 gives the second operand for one, so there the order is enough.
HWY_INLINE Floats AtMost(Floats x, float limit) {
  return HWY_TARGET <= HWY_SSE2 ? hn::Min(All(limit), x) : MinOrNan(All(limit), x);
}

HWY_INLINE Floats AtLeast(Floats x, float limit) {
  return HWY_TARGET <= HWY_SSE2 ? hn::Max(All(limit), x) : MaxOrNan(All(limit), x);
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

// The series is a minimax fit of (e^r - 1 - r) / r^2.
HWY_INLINE Exponential SplitExponential(Floats x) {
  const Floats shift = All(kRoundingShift);
  const Floats shifted = hn::MulAdd(x, All(std::numbers::log2e_v<float>), shift);
  const Floats n = hn::Sub(shifted, shift);
  const Floats r = hn::NegMulAdd(n, All(kLn2Low), hn::NegMulAdd(n, All(kLn2High), x));
  const Floats series =
      Polynomial(r, 0.49999994f, 0.16666521f, 0.04166839f, 0.008368711f, 0.001381461f);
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

HWY_INLINE Floats Exp(Floats x) { return ExpInRange(AtLeast(AtMost(x, 89), -104)); }

// A minimax fit of a ratio of polynomials, up to where the result rounds to 1.
HWY_INLINE Floats Tanh(Floats x) {
  constexpr float kSaturated = 9.02f;
  x = AtLeast(AtMost(x, kSaturated), -kSaturated);
  const Floats z = hn::Mul(x, x);
  const Floats above = Polynomial(z, 1, 0.13382687f, 0.0034974574f, 2.0635818e-5f, 1.3384284e-8f);
  const Floats below = Polynomial(z, 1, 0.46716008f, 0.02588436f, 0.0003288517f, 7.790246e-7f);
  return AtLeast(AtMost(hn::Div(hn::Mul(x, above), below), 1), -1);
}

// Where e^-x would overflow, or its inverse be subnormal.
HWY_INLINE Floats SigmoidFarOut(Floats x) {
  const Floats small = ExpInRange(hn::Neg(AtMost(hn::Abs(x), 104)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, All(0)), small, All(1)), hn::Add(small, All(1)));
}

HWY_INLINE Floats Sigmoid(Floats x) {
  const Exponential e = SplitExponential(hn::Neg(x));
  const Floats scale = PowerOfTwo(e.exponent);
  const Floats result = hn::Div(All(1), hn::MulAdd(e.fraction, scale, hn::Add(scale, All(1))));
  const auto is_far_out = hn::Gt(hn::Abs(x), All(86));
  if (HWY_LIKELY(hn::AllFalse(Tag(), is_far_out))) return result;
  return hn::IfThenElse(is_far_out, SigmoidFarOut(x), result);
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u. Far out on that side, the
// rounding of u itself costs up to 1e-5 of the tiny result.
HWY_INLINE Floats Gelu(Floats x) {
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Floats slope =
      Polynomial(hn::Mul(x, x), static_cast<float>(kScale), static_cast<float>(kScale * 0.044715));
  return hn::Mul(x, Sigmoid(hn::Mul(x, slope)));
}

// x = 2^whole * (1 + fraction), where the second factor is within a factor of sqrt(2) of 1.
struct Octaves {
  Floats whole, fraction;
};

// For a positive, finite x.
HWY_INLINE Octaves SplitOctaves(Floats x) {
  const Tag d;
  const auto is_subnormal = hn::Lt(x, All(0x1p-126f));
  const Ints bits =
      hn::BitCast(IntTag(), hn::IfThenElse(is_subnormal, hn::Mul(x, All(0x1p23f)), x));
  const Ints lowest = hn::BitCast(IntTag(), All(std::numbers::sqrt2_v<float> / 2));
  const Ints exponent = hn::ShiftRight<23>(hn::Sub(bits, lowest));
  return {hn::Sub(hn::ConvertTo(d, exponent), hn::IfThenElseZero(is_subnormal, All(23))),
          hn::Sub(hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(exponent))), All(1))};
}

// With s = f / (2 + f), log(1 + f) is 2 atanh(s), and 2s is f - s f.
HWY_INLINE Floats Log(Floats x) {
  const Tag d;
  const auto [n, f] = SplitOctaves(x);
  const Floats s = hn::Div(f, hn::Add(f, All(2)));
  const Floats z = hn::Mul(s, s);
  const Floats series = Polynomial(z, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9);
  const Floats log1p = hn::NegMulAdd(s, hn::NegMulAdd(z, series, f), f);
  Floats result = hn::MulAdd(n, All(kLn2High), hn::MulAdd(n, All(kLn2Low), log1p));

  result = hn::IfThenElse(hn::Lt(x, hn::Inf(d)), result, x);
  result = hn::IfThenElse(hn::Eq(x, All(0)), hn::Neg(hn::Inf(d)), result);
  return hn::IfThenElse(hn::Lt(x, All(0)), hn::NaN(d), result);
}

// Two minimax fits: erf(x) / x - 1 in x^2 below 1, and from there the fourth root of 1 - erf(x),
// which is so smooth that it needs no exponential. From 4 on, the result rounds to 1.
HWY_INLINE Floats Erf(Floats x) {
  const Floats magnitude = AtMost(hn::Abs(x), 4);
  const Floats excess =
      Polynomial(hn::Mul(magnitude, magnitude), 0.128379166f, -0.37612626f, 0.112835854f,
                 -0.026853811f, 0.00518832589f, -0.00080101745f, 7.85379161e-5f);
  const Floats root = Polynomial(hn::Sub(magnitude, All(1)), 0.629769504f, -0.415486336f,
                                 0.00433456618f, 0.0507639125f, -0.0036282232f, -0.00560916029f,
                                 0.00140170613f, -1.60521131e-6f, -2.20641359e-5f);
  const Floats square = hn::Mul(root, root);
  return hn::CopySign(
      hn::IfThenElse(hn::Lt(magnitude, All(1)), hn::MulAdd(magnitude, excess, magnitude),
                     hn::NegMulAdd(square, square, All(1))),
      x);
}

// With t = 2 / (2 + |x|), this is a minimax fit of erfc(|x|) e^(x^2) / t in t - 1. The square is
// taken in two parts, of which the first is exact.
HWY_INLINE Floats Erfc(Floats x) {
  const Floats size = AtMost(hn::Abs(x), 10.15f), t = hn::Div(All(2), hn::Add(size, All(2)));
  const Floats scaled =
      Polynomial(hn::Sub(t, All(1)), 1, 1.2567589f, 0.48651603f, -0.2110931f, -0.09347294f,
                 0.12286782f, 0.090319596f, 0.16969252f, 0.26524797f, 0.1633262f, 0.035029873f);
  const Floats high = hn::And(size, hn::BitCast(Tag(), hn::Set(IntTag(), -4096)));
  const Floats excess = hn::Mul(hn::Sub(high, size), hn::Add(high, size));
  const Floats rest = hn::Mul(hn::Mul(t, scaled),
                              Polynomial(excess, 1, 1, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120));
  const Floats tail = hn::Mul(rest, ExpInRange(hn::Neg(hn::Mul(high, high))));
  return hn::IfThenElse(hn::Lt(x, All(0)), hn::Sub(All(2), tail), tail);
}

// Up to here, a whole number of quarter turns times the first part of pi/2 is exact in float64.
inline constexpr float kMaxReducibleAngle = 0x1p20f;

// x - n * pi/2, in float64 because it cancels.
HWY_INLINE Floats LessQuarterTurns(Floats x, Floats n) {
  const hn::Repartition<double, Tag> wide;
  const auto reduce = [&](auto angle, auto turns) HWY_ATTR {
    angle = hn::NegMulAdd(turns, hn::Set(wide, 0x1.921fb544p0), angle);
    angle = hn::NegMulAdd(turns, hn::Set(wide, 0x1.0b4611a626331p-34), angle);
    return hn::DemoteTo(hn::Half<Tag>(), angle);
  };
  return hn::Combine(Tag(), reduce(hn::PromoteUpperTo(wide, x), hn::PromoteUpperTo(wide, n)),
                     reduce(hn::PromoteLowerTo(wide, x), hn::PromoteLowerTo(wide, n)));
}

// The C library computes the lanes whose angles are too large for LessQuarterTurns.
inline HWY_NOINLINE Floats WithLargeAngles(Floats x, Floats sines, bool is_cosine) {
  float angles[kLanes<Tag>], results[kLanes<Tag>];
  hn::StoreU(x, Tag(), angles);
  hn::StoreU(sines, Tag(), results);
  for (int64_t i = 0; i < kLanes<Tag>; ++i) {
    if (std::abs(angles[i]) > kMaxReducibleAngle) {
      results[i] = is_cosine ? std::cos(angles[i]) : std::sin(angles[i]);
    }
  }
  return hn::LoadU(Tag(), results);
}

// A cosine is the sine of a quarter turn more.
HWY_INLINE Floats SineOrCosine(Floats x, bool is_cosine) {
  const Floats shifted = hn::MulAdd(x, All(2 * std::numbers::inv_pi_v<float>), All(kRoundingShift));
  const Floats r = LessQuarterTurns(x, hn::Sub(shifted, All(kRoundingShift)));
  const Floats z = hn::Mul(r, r);
  const Floats sine =
      hn::Mul(r, Polynomial(z, 1, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880));
  const Floats cosine =
      Polynomial(z, 1, -1.0f / 2, 1.0f / 24, -1.0f / 720, 1.0f / 40320, -1.0f / 3628800);

  const Ints quadrant = hn::Add(hn::BitCast(IntTag(), shifted), hn::Set(IntTag(), is_cosine));
  const auto is_odd = hn::RebindMask(Tag(), hn::TestBit(quadrant, hn::Set(IntTag(), 1)));
  const Floats sign = hn::And(hn::BitCast(Tag(), hn::ShiftLeft<30>(quadrant)), hn::SignBit(Tag()));
  const Floats result = hn::Xor(hn::IfThenElse(is_odd, cosine, sine), sign);
  if (HWY_LIKELY(hn::AllFalse(Tag(), hn::Gt(hn::Abs(x), All(kMaxReducibleAngle))))) return result;
  return WithLargeAngles(x, result, is_cosine);
}

}  // namespace opserve::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_MATH_INL_H_
