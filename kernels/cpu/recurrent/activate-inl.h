// A gate's activation, over a run of values in L1.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_RECURRENT_ACTIVATE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_RECURRENT_ACTIVATE_INL_H_
#undef OPSERVE_CPU_RECURRENT_ACTIVATE_INL_H_
#else
#define OPSERVE_CPU_RECURRENT_ACTIVATE_INL_H_
#endif

#include "kernels/cpu/program/math-inl.h"
#include "kernels/ir/recurrence.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE::recurrent {

// tanh, or the sigmoid with its subnormals flushed. One vector's chain of instructions is
// longer than a processor looks ahead, so each stage is written out for several.
template <int kVectors, bool kIsTanh>
HWY_INLINE void SquashVectors(float* values) {
  using math::All;
  const math::Tag d;
  constexpr float kSaturated = 20, kUnderflows = -87.4f;
  const auto input = [&](int i) HWY_ATTR { return hn::Load(d, values + i * kLanes<math::Tag>); };

  // e^r is scale * (1 + series), where r starts as 2|x| or -x.
  math::Floats r[kVectors], scale[kVectors], series[kVectors];
  OPSERVE_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    r[i] = math::AtMost(kIsTanh ? hn::Abs(hn::Add(input(i), input(i))) : input(i), kSaturated);
    if (!kIsTanh) r[i] = hn::Neg(r[i]);
    scale[i] = hn::MulAdd(r[i], All(std::numbers::log2e_v<float>), All(math::kRoundingShift));
  }
  OPSERVE_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const math::Floats n = hn::Sub(scale[i], All(math::kRoundingShift));
    r[i] = hn::NegMulAdd(n, All(math::kLn2Low), hn::NegMulAdd(n, All(math::kLn2High), r[i]));
    // n stands in the low bits, and PowerOfTwo shifts the others out.
    scale[i] = math::PowerOfTwo(hn::BitCast(math::IntTag(), scale[i]));
    series[i] = All(1.0f / 720);
  }
  constexpr float kCoefficients[] = {1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2, 1};
  OPSERVE_UNROLL
  for (int n = 0; n < 5 * kVectors; ++n) {
    const int i = n % kVectors;
    series[i] = hn::MulAdd(series[i], r[i], All(kCoefficients[n / kVectors]));
  }
  OPSERVE_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    // e^r - 1, which does not cancel near 0, or e^r + 1.
    const math::Floats shifted =
        hn::MulAdd(hn::Mul(scale[i], r[i]), series[i], hn::Add(scale[i], All(kIsTanh ? -1 : 1)));
    const math::Floats result =
        kIsTanh ? hn::CopySign(hn::Div(shifted, hn::Add(shifted, All(2))), input(i))
                : hn::IfThenZeroElse(hn::Lt(input(i), All(kUnderflows)), hn::Div(All(1), shifted));
    hn::Store(result, d, values + i * kLanes<math::Tag>);
  }
}

template <bool kIsTanh>
HWY_NOINLINE void Squash(float* values, int64_t count) {
  constexpr int64_t kStep = 4 * kLanes<math::Tag>;
  for (; count >= kStep; count -= kStep, values += kStep) SquashVectors<4, kIsTanh>(values);
  if (count > 0) SquashVectors<2, kIsTanh>(values);
}

// In place, on an even number of aligned vectors.
template <typename T>
void Activate(const GateActivation& activation, T* values, int64_t count) {
  using Kind = GateActivation::Kind;
  using D = hn::ScalableTag<T>;
  if constexpr (std::is_same_v<T, float>) {
    if (activation.kind == Kind::kSigmoid) return Squash<false>(values, count);
    if (activation.kind == Kind::kTanh) return Squash<true>(values, count);
  }
  if (activation.kind == Kind::kRelu) {
    for (int64_t i = 0; i < count; i += kLanes<D>) {
      hn::Store(MaxOrNan(hn::Load(D(), values + i), hn::Zero(D())), D(), values + i);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i) values[i] = activation(values[i]);
}

}  // namespace opserve::cpu::HWY_NAMESPACE::recurrent
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_RECURRENT_ACTIVATE_INL_H_
