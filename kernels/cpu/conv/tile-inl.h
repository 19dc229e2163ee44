// Small tools for writing register tiles.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_CONV_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_CONV_TILE_INL_H_
#undef OPSERVE_CPU_CONV_TILE_INL_H_
#else
#define OPSERVE_CPU_CONV_TILE_INL_H_
#endif

#include <hwy/cache_control.h>

#include "kernels/cpu/simd-inl.h"

// Unrolls a loop over a register tile, so that its array can live in registers.
#define OPSERVE_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

// A hint, so the address may lie outside any tensor.
template <int kBytes>
HWY_INLINE void Prefetch(const void* address) {
  constexpr int kLineBytes = 64;
  OPSERVE_UNROLL
  for (int i = 0; i < kBytes; i += kLineBytes) hwy::Prefetch(static_cast<const char*>(address) + i);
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
