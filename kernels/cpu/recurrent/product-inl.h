// The product of a few hidden states and a few panels of prepacked recurrent weights. Each sum has
// one order, whatever the tile, so results do not depend on the batch or the threads.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_RECURRENT_PRODUCT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_RECURRENT_PRODUCT_INL_H_
#undef OPSERVE_CPU_RECURRENT_PRODUCT_INL_H_
#else
#define OPSERVE_CPU_RECURRENT_PRODUCT_INL_H_
#endif

#include "kernels/core/shape.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE::recurrent {

// A panel is [depth][kPanelWidth]: the weights of one gate of a group of units.
template <typename T>
inline constexpr int64_t kPanelWidth = 2 * kLanes<hn::ScalableTag<T>>;

inline constexpr int64_t kMaxTileRows = 6, kMaxPanels = 16;

// Sums are [row][kMaxPanels][kPanelWidth].
template <typename T>
inline constexpr int64_t kSumsPitch = kMaxPanels * kPanelWidth<T>;

template <typename T>
struct StateProduct {
  const T* left;
  int64_t pitch;
  const T* panels;
  int64_t depth;
  T* sums;
};

template <int kRows, int kPanels, typename T>
HWY_NOINLINE void MultiplyTile(const StateProduct<T>& product, int64_t first_row,
                               int64_t first_panel) {
  using D = hn::ScalableTag<T>;
  constexpr int kVectors = 2 * kPanels;
  const D d;
  const int64_t pitch = product.pitch, panel_size = product.depth * kPanelWidth<T>;
  const T* left = product.left + first_row * pitch;
  const T* weights = product.panels + first_panel * panel_size;
  hn::Vec<D> sums[kRows][kVectors];
  OPSERVE_UNROLL
  for (int n = 0; n < kRows * kVectors; ++n) sums[n / kVectors][n % kVectors] = hn::Zero(d);
#pragma GCC unroll 2
  for (int64_t k = product.depth; k > 0; --k, ++left, weights += kPanelWidth<T>) {
    // The shorter side is the one that stays in registers.
    OPSERVE_UNROLL
    for (int n = 0; n < kRows * kVectors; ++n) {
      const int row = kPanels == 1 ? n / kVectors : n % kRows;
      const int i = kPanels == 1 ? n % kVectors : n / kRows;
      const auto weight = hn::Load(d, weights + i / 2 * panel_size + i % 2 * kLanes<D>);
      sums[row][i] = hn::MulAdd(hn::Set(d, left[row * pitch]), weight, sums[row][i]);
    }
  }
  T* const to = product.sums + first_row * kSumsPitch<T> + first_panel * kPanelWidth<T>;
  OPSERVE_UNROLL
  for (int n = 0; n < kRows * kVectors; ++n) {
    const int row = n / kVectors, i = n % kVectors;
    hn::Store(sums[row][i], d, to + row * kSumsPitch<T> + i * kLanes<D>);
  }
}

// Few rows take several panels at once, to have enough sums in flight.
template <int kRows, int kPanels, typename T>
void MultiplyFewRows(const StateProduct<T>& product, int64_t panel, int64_t end) {
  for (; panel + kPanels <= end; panel += kPanels) MultiplyTile<kRows, kPanels>(product, 0, panel);
  if constexpr (kPanels > 1) MultiplyFewRows<kRows, kPanels / 2>(product, panel, end);
}

template <typename T>
void Multiply(const StateProduct<T>& product, int64_t rows, int64_t panels) {
  if (rows == 1) return MultiplyFewRows<1, 4>(product, 0, panels);
  if (rows == 2) return MultiplyFewRows<2, 2>(product, 0, panels);
  if (rows == 3) return MultiplyFewRows<3, 2>(product, 0, panels);
  // The rows are cut evenly, so a tile has at least three.
  constexpr int64_t kMinTileRows = 3;
  constexpr std::array kTiles = {MultiplyTile<3, 1, T>, MultiplyTile<4, 1, T>,
                                 MultiplyTile<5, 1, T>, MultiplyTile<6, 1, T>};
  const int64_t tiles = CeilDiv(rows, kMaxTileRows), least = rows / tiles, longer = rows % tiles;
  for (int64_t panel = 0; panel < panels; ++panel) {
    for (int64_t tile = 0, first = 0; tile < tiles; ++tile) {
      const int64_t count = least + (tile < longer ? 1 : 0);
      kTiles[count - kMinTileRows](product, first, panel);
      first += count;
    }
  }
}

}  // namespace opserve::cpu::HWY_NAMESPACE::recurrent
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_RECURRENT_PRODUCT_INL_H_
