// The scalar functions that have a hand-written form for vectors of floats.
//
// Include it after <hwy/foreach_target.h>; like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_APPLY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_APPLY_INL_H_
#undef OPSERVE_CPU_APPLY_INL_H_
#else
#define OPSERVE_CPU_APPLY_INL_H_
#endif

#include "kernels/cpu/activation-inl.h"
#include "kernels/cpu/program/math-inl.h"
#include "kernels/ir/opcode.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

// Ignores the operands that the opcode does not take. Returns void if there is no such form.
template <Opcode kOpcode, typename D, typename V = hn::Vec<D>>
HWY_INLINE auto Apply([[maybe_unused]] D d, [[maybe_unused]] V a, [[maybe_unused]] V b,
                      [[maybe_unused]] V c) {
  using enum Opcode;
  if constexpr (kOpcode == kCast) return a;
  if constexpr (kOpcode == kNeg) return hn::Neg(a);
  if constexpr (kOpcode == kAbs) return hn::Abs(a);
  if constexpr (kOpcode == kSign) {
    const V zero = hn::Zero(d);  // Adding it turns -0 into 0.
    return hn::IfThenElse(hn::Gt(hn::Abs(a), zero), hn::CopySignToAbs(hn::Set(d, 1), a),
                          hn::Add(a, zero));
  }
  if constexpr (kOpcode == kRelu) return Relu(a);
  if constexpr (kOpcode == kRelu6) return ClampFromZero(a, 6);
  if constexpr (kOpcode == kHardSwish) return HardSwish(a);
  if constexpr (kOpcode == kSqrt) return hn::Sqrt(a);
  if constexpr (std::is_same_v<hn::TFromD<D>, float>) {
    if constexpr (kOpcode == kExp) return math::Exp(a);
    if constexpr (kOpcode == kLog) return math::Log(a);
    if constexpr (kOpcode == kTanh) return math::Tanh(a);
    if constexpr (kOpcode == kSigmoid) return math::Sigmoid(a);
    if constexpr (kOpcode == kGelu) return math::Gelu(a);
    if constexpr (kOpcode == kErf) return math::Erf(a);
    if constexpr (kOpcode == kErfc) return math::Erfc(a);
    if constexpr (kOpcode == kSin) return math::SineOrCosine(a, /*is_cosine=*/false);
    if constexpr (kOpcode == kCos) return math::SineOrCosine(a, /*is_cosine=*/true);
  }
  if constexpr (kOpcode == kFloor || kOpcode == kRound) {
    // On SSE2, Highway gives 0 for -0.
    return hn::CopySign(kOpcode == kFloor ? hn::Floor(a) : hn::Round(a), a);
  }
  if constexpr (kOpcode == kAdd) return hn::Add(a, b);
  if constexpr (kOpcode == kSub) return hn::Sub(a, b);
  if constexpr (kOpcode == kMul) return hn::Mul(a, b);
  if constexpr (kOpcode == kDiv) return hn::Div(a, b);
  if constexpr (kOpcode == kMaximum) return MaxOrNan(a, b);
  if constexpr (kOpcode == kMinimum) return MinOrNan(a, b);
  if constexpr (kOpcode == kLeakyRelu)
    return hn::IfThenElse(hn::Gt(a, hn::Zero(d)), a, hn::Mul(a, b));
  if constexpr (kOpcode == kEqual) return hn::IfThenElseZero(hn::Eq(a, b), hn::Set(d, 1));
  if constexpr (kOpcode == kLess) return hn::IfThenElseZero(hn::Lt(a, b), hn::Set(d, 1));
  if constexpr (kOpcode == kLessEqual) return hn::IfThenElseZero(hn::Le(a, b), hn::Set(d, 1));
  if constexpr (kOpcode == kSelect) return hn::IfThenElse(hn::Eq(a, hn::Zero(d)), c, b);
}

template <Opcode kOpcode, typename D, typename V = hn::Vec<D>>
HWY_INLINE V Apply(D d, V a, V b) {
  return Apply<kOpcode>(d, a, b, b);
}

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_APPLY_INL_H_
