// What each opcode does to vectors of floats.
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
#include "kernels/ir/program.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

// An opcode with one operand ignores `b`. Those from kExp to kCos take only float32.
template <Opcode kOpcode, typename D, typename V = hn::Vec<D>>
HWY_INLINE V Apply(D d, V a, V b) {
  using enum Opcode;
  if constexpr (kOpcode == kCast) return a;
  if constexpr (kOpcode == kNeg) return hn::Neg(a);
  if constexpr (kOpcode == kAbs) return hn::Abs(a);
  if constexpr (kOpcode == kRelu) return Relu(a);
  if constexpr (kOpcode == kRelu6) return ClampFromZero(a, 6);
  if constexpr (kOpcode == kHardSwish) return HardSwish(a);
  if constexpr (kOpcode == kSqrt) return hn::Sqrt(a);
  if constexpr (kOpcode == kExp) return math::Exp(a);
  if constexpr (kOpcode == kLog) return math::Log(a);
  if constexpr (kOpcode == kTanh) return math::Tanh(a);
  if constexpr (kOpcode == kSigmoid) return math::Sigmoid(a);
  if constexpr (kOpcode == kGelu) return math::Gelu(a);
  if constexpr (kOpcode == kErf) return math::Erf(a);
  if constexpr (kOpcode == kSin || kOpcode == kCos) return math::SineOrCosine(a, kOpcode == kCos);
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
  if constexpr (kOpcode == kEqual) return hn::IfThenElseZero(hn::Eq(a, b), hn::Set(d, 1));
  if constexpr (kOpcode == kLess) return hn::IfThenElseZero(hn::Lt(a, b), hn::Set(d, 1));
  if constexpr (kOpcode == kLessEqual) return hn::IfThenElseZero(hn::Le(a, b), hn::Set(d, 1));
  if constexpr (kOpcode == kKeep) return hn::IfThenElse(hn::Eq(b, hn::Zero(d)), hn::SignBit(d), a);
}

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_APPLY_INL_H_
