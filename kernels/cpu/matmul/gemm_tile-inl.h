// The register tile of the float32 GEMM: a few rows of the left matrix times a panel of the right.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_MATMUL_GEMM_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_MATMUL_GEMM_TILE_INL_H_
#undef OPSERVE_CPU_MATMUL_GEMM_TILE_INL_H_
#else
#define OPSERVE_CPU_MATMUL_GEMM_TILE_INL_H_
#endif

#include "kernels/core/shape.h"
#include "kernels/cpu/matmul/dot-inl.h"
#include "kernels/cpu/matmul/gemm.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

using Floats = hn::ScalableTag<float>;
using FloatVector = hn::Vec<Floats>;
inline constexpr int64_t kFloatLanes = kLanes<Floats>;

// With as many sums as leave a register for each vector of the panel, and one for the left matrix.
inline constexpr int kPanelVectors = HWY_TARGET <= HWY_AVX3 ? 4 : 2;
// A panel is [depth][kPanelWidth].
inline constexpr int64_t kPanelWidth = kPanelVectors * kFloatLanes;

// Fetches the next panel a little at a time, while `rows` rows pass over this one.
struct PanelPrefetcher {
  PanelPrefetcher(const void* next_panel, int64_t rows, int64_t element_bytes = sizeof(float))
      : address(static_cast<const char*>(next_panel)),
        step(CeilDiv(kPanelWidth * element_bytes, CeilDiv(rows, kMaxGemmRows))) {}

  HWY_INLINE void Advance() {
    __builtin_prefetch(address, /*rw=*/0, /*locality=*/2);
    address += step;
  }

  const char* address;
  int64_t step;
};

template <int kRows, int kVectors>
HWY_INLINE void ClearTile(FloatVector (&sums)[kRows][kVectors]) {
  OPSERVE_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(Floats());
}

template <bool kArePairs>
HWY_INLINE FloatVector AddProduct(FloatVector sums, FloatVector a, FloatVector b) {
  return kArePairs ? AddPairs(sums, a, b) : hn::MulAdd(a, b, sums);
}

// For the first kVectors vectors of the panel.
template <bool kArePairs = false, int kRows, int kVectors>
HWY_INLINE void AddToTile(const float* left, int64_t pitch, const float* panel, int64_t depth,
                          PanelPrefetcher& prefetcher, FloatVector (&sums)[kRows][kVectors]) {
  const Floats d;
#pragma GCC unroll 2
  for (int64_t k = 0; k < depth; ++k, panel += kPanelWidth) {
    prefetcher.Advance();
    FloatVector right[kVectors];
    OPSERVE_UNROLL
    for (int i = 0; i < kVectors; ++i) right[i] = hn::LoadU(d, panel + i * kFloatLanes);
    OPSERVE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const FloatVector value = hn::Set(d, left[row * pitch + k]);
      OPSERVE_UNROLL
      for (int i = 0; i < kVectors; ++i)
        sums[row][i] = AddProduct<kArePairs>(sums[row][i], value, right[i]);
    }
  }
}

template <bool kArePairs = false, int kRows, int kVectors>
HWY_INLINE void MultiplyTile(const float* left, int64_t pitch, const float* panel, int64_t depth,
                             PanelPrefetcher& prefetcher, FloatVector (&sums)[kRows][kVectors]) {
  ClearTile(sums);
  AddToTile<kArePairs>(left, pitch, panel, depth, prefetcher, sums);
}

// To rows that are aligned for vectors.
template <int kRows, int kVectors>
HWY_INLINE void StoreTile(const FloatVector (&sums)[kRows][kVectors], float* to, int64_t pitch) {
  OPSERVE_UNROLL
  for (int row = 0; row < kRows; ++row) {
    OPSERVE_UNROLL
    for (int i = 0; i < kVectors; ++i)
      hn::Store(sums[row][i], Floats(), to + row * pitch + i * kFloatLanes);
  }
}

// Calls `visit(std::integral_constant<int, N>())`, where N vectors of a panel hold `columns`.
template <int kVectors = kPanelVectors, typename Visitor>
HWY_INLINE void VisitVectorCount(int64_t columns, Visitor visit) {
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kFloatLanes)
      return VisitVectorCount<kVectors - 1>(columns, visit);
  }
  visit(std::integral_constant<int, kVectors>());
}

// Cuts `rows` into tiles, and calls `visit(std::integral_constant<int, its rows>, its first row)`.
template <typename Visitor>
HWY_INLINE void ForEachRowTile(int64_t rows, Visitor visit) {
  int64_t first = 0;
  const auto take_while = [&](auto count, auto wanted) HWY_ATTR {
    for (; wanted(rows - first); first += count) visit(count, first);
  };
  // Fewer than four rows leave the FMA units idle, so 13 are cut into 5, 4 and 4.
  take_while(std::integral_constant<int, kMaxGemmRows>(),
             [](int64_t left) { return left == 6 || (left >= 11 && left != 13); });
  take_while(std::integral_constant<int, 5>(), [](int64_t left) { return left == 5 || left >= 9; });
  take_while(std::integral_constant<int, 4>(), [](int64_t left) { return left >= 4; });
  take_while(std::integral_constant<int, 2>(), [](int64_t left) { return left >= 2; });
  take_while(std::integral_constant<int, 1>(), [](int64_t left) { return left == 1; });
}

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_MATMUL_GEMM_TILE_INL_H_
