// Applies a WinogradGuard to vectors of peaks.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_CONV_WINOGRAD_GUARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_CONV_WINOGRAD_GUARD_INL_H_
#undef OPSERVE_CPU_CONV_WINOGRAD_GUARD_INL_H_
#else
#define OPSERVE_CPU_CONV_WINOGRAD_GUARD_INL_H_
#endif

#include "kernels/cpu/conv/winograd_guard.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

using Peaks = hn::ScalableTag<int32_t>;
using PeakVector = hn::Vec<Peaks>;

HWY_INLINE PeakVector LoadPeaks(const float* from) {
  return hn::BitCast(Peaks(), hn::Abs(hn::LoadU(hn::ScalableTag<float>(), from)));
}

// A pixel's effective peak, from its peaks before and after the channels' discounts. A discount
// never hides an out-of-range value, or makes a nonzero peak 0.
template <typename D, typename V = hn::Vec<D>>
HWY_INLINE V PixelPeak(D d, const WinogradGuard& guard, V plain, V discounted) {
  return hn::IfThenElse(hn::Gt(plain, hn::Set(d, guard.most)), plain,
                        hn::Max(discounted, hn::Min(plain, hn::Set(d, 1))));
}

// A lane is a tile, of which `row` is the lowest peak among its windows' rows.
template <typename D, typename V = hn::Vec<D>>
HWY_INLINE hn::Mask<D> Rejects(D d, const WinogradGuard& guard, V tile, V row) {
  const auto is_tiny = hn::And(hn::Gt(tile, hn::Zero(d)), hn::Lt(tile, hn::Set(d, guard.least)));
  const auto is_uneven = hn::Gt(hn::Sub(tile, hn::Set(d, guard.spread)), row);
  const auto is_flat = hn::And(hn::Gt(tile, hn::Set(d, guard.most_flat)), hn::Eq(tile, row));
  return hn::Or(hn::Or(hn::Or(is_tiny, is_flat), is_uneven), hn::Gt(tile, hn::Set(d, guard.most)));
}

HWY_INLINE bool RejectsTile(const WinogradGuard& guard, int32_t tile, int32_t row) {
  const hn::CappedTag<int32_t, 1> d;
  return !hn::AllFalse(d, Rejects(d, guard, hn::Set(d, tile), hn::Set(d, row)));
}

// Over the channels, of which there is at least a vector.
inline void FindPixelPeaks(const WinogradGuard& guard, const float* x, int64_t channels,
                           int64_t begin, int64_t end, int32_t* peaks) {
  const Peaks d;
  const int32_t* const discounts = guard.discounts();
  const int64_t last = channels - kLanes<Peaks>;
  for (int64_t pixel = begin; pixel < end; ++pixel) {
    const float* const from = x + pixel * channels;
    PeakVector plain = LoadPeaks(from + last);
    PeakVector discounted = hn::Sub(plain, hn::LoadU(d, discounts + last));
    for (int64_t i = 0; i < last; i += kLanes<Peaks>) {
      const PeakVector peak = LoadPeaks(from + i);
      plain = hn::Max(plain, peak);
      discounted = hn::Max(discounted, hn::Sub(peak, hn::LoadU(d, discounts + i)));
    }
    peaks[pixel] = hn::ReduceMax(d, PixelPeak(d, guard, plain, discounted));
  }
}

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_CONV_WINOGRAD_GUARD_INL_H_
