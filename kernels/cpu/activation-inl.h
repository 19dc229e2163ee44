// Activation functions, on vectors of floats.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_ACTIVATION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_ACTIVATION_INL_H_
#undef OPSERVE_CPU_ACTIVATION_INL_H_
#else
#define OPSERVE_CPU_ACTIVATION_INL_H_
#endif

#include <cmath>

#include "kernels/cpu/simd-inl.h"
#include "kernels/ir/primitive.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

// These two keep a NaN. x86 gives the second operand for one, so there the order is enough.
template <typename V>
HWY_INLINE V Relu(V v) {
  const V zero = hn::Zero(hn::DFromV<V>());
  return HWY_TARGET <= HWY_SSE2 ? hn::Max(zero, v) : MaxOrNan(zero, v);
}

template <typename V>
HWY_INLINE V ClampFromZero(V v, hn::TFromV<V> ceiling) {
  const V top = hn::Set(hn::DFromV<V>(), ceiling);
  return HWY_TARGET <= HWY_SSE2 ? hn::Min(top, Relu(v)) : MinOrNan(top, Relu(v));
}

// Adding 3 is exact near -3, where v / 6 + 0.5 would cancel.
template <typename V>
HWY_INLINE V HardSwish(V v) {
  const hn::DFromV<V> d;
  const V gate = ClampFromZero(hn::Add(v, hn::Set(d, 3)), 6);
  return hn::Mul(v, hn::Mul(gate, hn::Set(d, hn::TFromV<V>{1} / 6)));
}

// An epilogue's activation, if it is simple. It ignores any other.
class Activator {
 public:
  Activator() = default;
  explicit Activator(const Epilogue& epilogue)
      : kind_(epilogue.rectifies()                        ? Kind::kClamp
              : epilogue.ActivationIs(Opcode::kHardSwish) ? Kind::kHardSwish
                                                          : Kind::kNone),
        ceiling_(epilogue.ActivationIs(Opcode::kRelu6) ? 6 : INFINITY) {}

  // For one that rectifies.
  template <typename V>
  HWY_INLINE V Clamped(V v) const {
    return ClampFromZero(v, ceiling_);
  }

  // Branches once for a whole tile, where `at(i)` is a reference to its vector `i`.
  template <int kSize, typename At>
  HWY_INLINE void ApplyTo(At at) const {
    if (kind_ == Kind::kNone) return;
    if (kind_ == Kind::kHardSwish) {
      OPSERVE_UNROLL
      for (int i = 0; i < kSize; ++i) at(i) = HardSwish(at(i));
    } else {
      OPSERVE_UNROLL
      for (int i = 0; i < kSize; ++i) at(i) = Clamped(at(i));
    }
  }

 private:
  enum class Kind { kNone, kClamp, kHardSwish };

  Kind kind_ = Kind::kNone;
  float ceiling_ = INFINITY;
};

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_ACTIVATION_INL_H_
