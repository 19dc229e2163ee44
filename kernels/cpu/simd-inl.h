// What vector kernels share. The loads and stores widen 16-bit floats to float32 and round them
// back: to nearest even, keeping NaN, infinities and subnormals. Other types pass through as they
// are.
//
// Include it after <hwy/foreach_target.h>; like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_SIMD_INL_H_
#undef OPSERVE_CPU_SIMD_INL_H_
#else
#define OPSERVE_CPU_SIMD_INL_H_
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

#include "kernels/core/dtype.h"

// Unrolls a loop over a register tile, so that its array can live in registers.
#define OPSERVE_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// The lane type in which elements of type T are computed.
template <typename T>
using Wide = std::conditional_t<kIsHalf<T>, float, T>;

// The lanes of tag D, as a signed constant.
template <typename D>
inline constexpr int64_t kLanes = hn::MaxLanes(D());

// A hint, so the address may lie outside any tensor.
template <int kBytes>
HWY_INLINE void Prefetch(const void* address) {
  constexpr int kLineBytes = 64;
  OPSERVE_UNROLL
  for (int i = 0; i < kBytes; i += kLineBytes) hwy::Prefetch(static_cast<const char*>(address) + i);
}

// NaN on either side gives all ones, which is a NaN.
template <typename V>
HWY_INLINE V MaxOrNan(V a, V b) {
  return hn::Or(hn::VecFromMask(hn::DFromV<V>(), hn::IsEitherNaN(a, b)), hn::Max(a, b));
}

template <typename V>
HWY_INLINE V MinOrNan(V a, V b) {
  return hn::Or(hn::VecFromMask(hn::DFromV<V>(), hn::IsEitherNaN(a, b)), hn::Min(a, b));
}

// Four vectors of int32 as one of bytes, in order and saturated.
template <typename Byte, typename V>
HWY_INLINE auto JoinedBytes(V a, V b, V c, V e) {
  const hn::Repartition<int16_t, hn::DFromV<V>> halves;
  return hn::OrderedDemote2To(hn::Repartition<Byte, hn::DFromV<V>>(),
                              hn::OrderedDemote2To(halves, a, b),
                              hn::OrderedDemote2To(halves, c, e));
}

template <typename D>
using HalfBitsTag = hn::Rebind<uint16_t, D>;

template <typename Half, typename D>
HWY_INLINE hn::Vec<D> WidenBits(D d, hn::Vec<HalfBitsTag<D>> bits) {
  const hn::RebindToUnsigned<D> du;
  if constexpr (std::is_same_v<Half, BFloat16>) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(du, bits)));
  } else {
    const auto value = hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
#if HWY_ARCH_X86 && HWY_TARGET > HWY_AVX2
    // Without F16C, Highway reads infinities and NaN as numbers from 2^16 up.
    const auto special = hn::Ge(hn::Abs(value), hn::Set(d, 65536.0f));
    return hn::Or(value, hn::IfThenElseZero(special, hn::Inf(d)));
#else
    return value;
#endif
  }
}

template <typename Half, typename D>
HWY_INLINE hn::Vec<HalfBitsTag<D>> NarrowToBits(D /*d*/, hn::Vec<D> v) {
  const HalfBitsTag<D> dh;
  if constexpr (std::is_same_v<Half, BFloat16>) {
    // In integers, because the AVX-512 instruction flushes subnormals.
    const hn::RebindToUnsigned<D> du;
    const auto bits = hn::BitCast(du, v);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
    const auto rounded = hn::Add(bits, hn::Add(odd, hn::Set(du, 0x7FFF)));
    const auto quiet = hn::Or(bits, hn::Set(du, 0x400000));
    const auto result = hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(v)), quiet, rounded);
    return hn::TruncateTo(dh, hn::ShiftRight<16>(result));
  } else {
    return hn::BitCast(dh, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), v));
  }
}

// From here on, D's lanes are Wide<T> and no alignment is needed.
template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadWide(D d, const T* from) {
  if constexpr (kIsHalf<T>) {
    return WidenBits<T>(d, hn::LoadU(HalfBitsTag<D>(), reinterpret_cast<const uint16_t*>(from)));
  } else {
    return hn::LoadU(d, from);
  }
}

// Touches at most `count` elements, which is not negative. Further lanes are 0.
template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadWideN(D d, const T* from, int64_t count) {
  if constexpr (kIsHalf<T>) {
    return WidenBits<T>(
        d, hn::LoadN(HalfBitsTag<D>(), reinterpret_cast<const uint16_t*>(from), count));
  } else {
    return hn::LoadN(d, from, count);
  }
}

// Touches nothing from `end` on. Faster than LoadWideN where surplus lanes may hold any value.
template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadWideBefore(D d, const T* from, const T* end) {
  return HWY_LIKELY(end - from >= kLanes<D>) ? LoadWide(d, from) : LoadWideN(d, from, end - from);
}

template <typename D, typename T>
HWY_INLINE void StoreNarrow(hn::Vec<D> v, D d, T* to) {
  if constexpr (kIsHalf<T>) {
    hn::StoreU(NarrowToBits<T>(d, v), HalfBitsTag<D>(), reinterpret_cast<uint16_t*>(to));
  } else {
    hn::StoreU(v, d, to);
  }
}

// Touches at most `count` elements, which is not negative.
template <typename D, typename T>
HWY_INLINE void StoreNarrowN(hn::Vec<D> v, D d, T* to, int64_t count) {
  if constexpr (kIsHalf<T>) {
    hn::StoreN(NarrowToBits<T>(d, v), HalfBitsTag<D>(), reinterpret_cast<uint16_t*>(to), count);
  } else {
    hn::StoreN(v, d, to, count);
  }
}

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_SIMD_INL_H_
