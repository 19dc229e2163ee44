// Small tools for writing register tiles.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_CONV_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_CONV_TILE_INL_H_
#undef OPSERVE_CPU_CONV_TILE_INL_H_
#else
#define OPSERVE_CPU_CONV_TILE_INL_H_
#endif

#include <algorithm>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

// Lane `i` of `v[phase]` becomes `from[i * kStride + phase]`, widened.
template <int kStride, typename D, typename Stored>
HWY_INLINE void LoadPhases(D d, const Stored* from, hn::Vec<D> (&v)[kStride]) {
  using Raw = std::conditional_t<kIsHalf<Stored>, uint16_t, Stored>;
  const hn::Rebind<Raw, D> tag;
  const Raw* const raw = reinterpret_cast<const Raw*>(from);
  hn::Vec<decltype(tag)> r[kStride];
  if constexpr (kStride == 1) r[0] = hn::LoadU(tag, raw);
  if constexpr (kStride == 2) hn::LoadInterleaved2(tag, raw, r[0], r[1]);
  if constexpr (kStride == 3) hn::LoadInterleaved3(tag, raw, r[0], r[1], r[2]);
  if constexpr (kStride == 4) hn::LoadInterleaved4(tag, raw, r[0], r[1], r[2], r[3]);
  OPSERVE_UNROLL
  for (int phase = 0; phase < kStride; ++phase) {
    if constexpr (kIsHalf<Stored>) {
      v[phase] = WidenBits<Stored>(d, r[phase]);
    } else {
      v[phase] = r[phase];
    }
  }
}

// All ones in each lane `i` for which `first + i * kStride` is in [0, width).
template <int kStride, typename D>
HWY_INLINE hn::Vec<D> InsideRow(D d, int64_t first, int64_t width) {
  const auto limit = [&](int64_t pixel) HWY_ATTR {
    const int64_t exact = std::clamp<int64_t>(pixel - first, 0, kStride * kLanes<D>);
    return hn::Set(d, static_cast<hn::TFromD<D>>(exact));
  };
  const auto pixels = hn::Mul(hn::Iota(d, 0), hn::Set(d, kStride));
  return hn::VecFromMask(d, hn::And(hn::Ge(pixels, limit(0)), hn::Lt(pixels, limit(width))));
}

// As VisitDType, for the dtypes whose sums are of type T.
template <typename T, typename Visitor>
HWY_INLINE decltype(auto) VisitStored(DType dtype, Visitor visitor) {
  if constexpr (std::is_same_v<T, float>) {
    if (dtype == DType::kFloat16) return visitor(std::type_identity<Float16>());
    if (dtype == DType::kBFloat16) return visitor(std::type_identity<BFloat16>());
  }
  return visitor(std::type_identity<T>());
}

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_CONV_TILE_INL_H_
