// Winograd's transforms along one axis, from pixels to the values at the points and back.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_CONV_WINOGRAD_TRANSFORMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_CONV_WINOGRAD_TRANSFORMS_INL_H_
#undef OPSERVE_CPU_CONV_WINOGRAD_TRANSFORMS_INL_H_
#else
#define OPSERVE_CPU_CONV_WINOGRAD_TRANSFORMS_INL_H_
#endif

#include "kernels/cpu/conv/winograd_points.h"
#include "kernels/cpu/matmul/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

// `base + factor * v`
HWY_INLINE FloatVector Plus(FloatVector base, float factor, FloatVector v) {
  return hn::MulAdd(hn::Set(Floats(), factor), v, base);
}

HWY_INLINE FloatVector Minus(FloatVector base, float factor, FloatVector v) {
  return hn::NegMulAdd(hn::Set(Floats(), factor), v, base);
}

// A tile of one output is the direct method: its points are its taps.
HWY_INLINE void ToPoints(const FloatVector (&x)[3], FloatVector (&at)[3]) {
  OPSERVE_UNROLL
  for (int i = 0; i < 3; ++i) at[i] = x[i];
}

HWY_INLINE void FromPoints(const FloatVector (&at)[3], FloatVector (&y)[1]) {
  y[0] = hn::Add(hn::Add(at[0], at[1]), at[2]);
}

HWY_INLINE void ToPoints(const FloatVector (&x)[4], FloatVector (&at)[4]) {
  at[0] = hn::Sub(x[2], x[0]);
  at[1] = hn::Add(x[2], x[1]);
  at[2] = hn::Sub(x[2], x[1]);
  at[3] = hn::Sub(x[3], x[1]);
}

HWY_INLINE void FromPoints(const FloatVector (&at)[4], FloatVector (&y)[2]) {
  y[0] = hn::Add(at[0], hn::Add(at[1], at[2]));
  y[1] = hn::Add(at[3], hn::Sub(at[1], at[2]));
}

HWY_INLINE void ToPoints(const FloatVector (&x)[6], FloatVector (&at)[6]) {
  constexpr float kNear2 = kNearPoint * kNearPoint, kFar2 = kFarPoint * kFarPoint;
  const FloatVector near_even = Minus(x[4], kFar2, x[2]), near_odd = Minus(x[3], kFar2, x[1]);
  const FloatVector far_even = Minus(x[4], kNear2, x[2]), far_odd = Minus(x[3], kNear2, x[1]);
  at[0] = Minus(near_even, kNear2, Minus(x[2], kFar2, x[0]));
  at[1] = Plus(near_even, kNearPoint, near_odd);
  at[2] = Minus(near_even, kNearPoint, near_odd);
  at[3] = Plus(far_even, kFarPoint, far_odd);
  at[4] = Minus(far_even, kFarPoint, far_odd);
  at[5] = Minus(Minus(x[5], kFar2, x[3]), kNear2, near_odd);
}

HWY_INLINE void FromPoints(const FloatVector (&at)[6], FloatVector (&y)[4]) {
  constexpr float kNear2 = kNearPoint * kNearPoint, kFar2 = kFarPoint * kFarPoint;
  const FloatVector near_even = hn::Add(at[1], at[2]), far_even = hn::Add(at[3], at[4]);
  const FloatVector near_odd = hn::Mul(hn::Set(Floats(), kNearPoint), hn::Sub(at[1], at[2]));
  const FloatVector far_odd = hn::Mul(hn::Set(Floats(), kFarPoint), hn::Sub(at[3], at[4]));
  y[0] = hn::Add(at[0], hn::Add(near_even, far_even));
  y[1] = hn::Add(near_odd, far_odd);
  y[2] = Plus(hn::Mul(hn::Set(Floats(), kNear2), near_even), kFar2, far_even);
  y[3] = Plus(Plus(at[5], kNear2, near_odd), kFar2, far_odd);
}

// The gradient of the taps takes the transposes: of FromPoints for a tile of dy, and then of the
// filters' transform.
HWY_INLINE void ToPoints(const FloatVector (&dy)[4], FloatVector (&at)[6]) {
  constexpr float kNear2 = kNearPoint * kNearPoint, kFar2 = kFarPoint * kFarPoint;
  const FloatVector near_even = Plus(dy[0], kNear2, dy[2]), near_odd = Plus(dy[1], kNear2, dy[3]);
  const FloatVector far_even = Plus(dy[0], kFar2, dy[2]), far_odd = Plus(dy[1], kFar2, dy[3]);
  at[0] = dy[0];
  at[1] = Plus(near_even, kNearPoint, near_odd);
  at[2] = Minus(near_even, kNearPoint, near_odd);
  at[3] = Plus(far_even, kFarPoint, far_odd);
  at[4] = Minus(far_even, kFarPoint, far_odd);
  at[5] = dy[3];
}

HWY_INLINE void FromPoints(const FloatVector (&at)[6], FloatVector (&taps)[3]) {
  constexpr float kNear2 = kNearPoint * kNearPoint, kFar2 = kFarPoint * kFarPoint;
  constexpr float kNear = 1 / (2 * kNear2 * (kNear2 - kFar2)),
                  kFar = 1 / (2 * kFar2 * (kFar2 - kNear2));
  const auto times = [](float factor, FloatVector v)
                         HWY_ATTR { return hn::Mul(hn::Set(Floats(), factor), v); };
  const FloatVector near_even = hn::Add(at[1], at[2]), far_even = hn::Add(at[3], at[4]);
  const FloatVector near_odd = hn::Sub(at[1], at[2]), far_odd = hn::Sub(at[3], at[4]);
  taps[0] = Plus(Plus(times(1 / (kNear2 * kFar2), at[0]), kNear, near_even), kFar, far_even);
  taps[1] = Plus(times(kNear * kNearPoint, near_odd), kFar * kFarPoint, far_odd);
  taps[2] = Plus(Plus(at[5], kNear * kNear2, near_even), kFar * kFar2, far_even);
}

// Applies one of those down the columns and then along the rows, from `load(row, column)` to
// `store(row, column, value)`.
template <int kFrom, int kTo, typename Load, typename Store>
HWY_INLINE void TransformSquare(Load load, Store store) {
  const auto transform = [](const FloatVector(&from)[kFrom], FloatVector(&to)[kTo]) HWY_ATTR {
    if constexpr (kFrom <= kTo) {
      ToPoints(from, to);
    } else {
      FromPoints(from, to);
    }
  };
  FloatVector halfway[kTo][kFrom], from[kFrom], to[kTo];
  OPSERVE_UNROLL
  for (int column = 0; column < kFrom; ++column) {
    OPSERVE_UNROLL
    for (int row = 0; row < kFrom; ++row) from[row] = load(row, column);
    transform(from, to);
    OPSERVE_UNROLL
    for (int row = 0; row < kTo; ++row) halfway[row][column] = to[row];
  }
  OPSERVE_UNROLL
  for (int row = 0; row < kTo; ++row) {
    transform(halfway[row], to);
    OPSERVE_UNROLL
    for (int column = 0; column < kTo; ++column) store(row, column, to[column]);
  }
}

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_CONV_WINOGRAD_TRANSFORMS_INL_H_
