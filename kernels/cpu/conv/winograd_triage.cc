#include "kernels/cpu/conv/winograd_triage.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_triage.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/conv/winograd_guard-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

bool IsRejected(const WinogradPlan& plan, const WinogradGuard& guard, const int32_t* peaks,
                int64_t tile) {
  const ConvGeometry& g = plan.geometry;
  const TilePlace place = plan.PlaceOf(tile);
  const int64_t rows = std::min(plan.tile, g.height.out - place.row);
  const int64_t columns = std::min(plan.tile, g.width.out - place.column);
  const int64_t top = g.height.origin(place.row), left = g.width.origin(place.column);
  const int64_t first_column = std::max<int64_t>(-left, 0);
  const int64_t end_column = std::min(columns + 2, g.width.in - left);

  int32_t patch[6][6] = {};
  for (int64_t tap = 0; tap < g.depth.taps; ++tap) {
    const int64_t plane = g.depth.origin(place.plane) + tap * g.depth.dilation;
    for (int64_t row = 0; g.depth.contains(plane) && row < rows + 2; ++row) {
      if (!g.height.contains(top + row)) continue;
      const int64_t line = (place.image * g.depth.in + plane) * g.height.in + top + row;
      for (int64_t i = first_column; i < end_column; ++i) {
        patch[row][i] = std::max(patch[row][i], peaks[line * g.width.in + left + i]);
      }
    }
  }
  int32_t highest = 0, lowest = INT32_MAX;
  for (int64_t row = 0; row < rows + 2; ++row) {
    if (IsExcusedRow(top + row, g.height.in)) continue;
    for (int64_t i = 0; i < columns; ++i) {
      const int32_t peak = std::max(std::max(patch[row][i], patch[row][i + 1]), patch[row][i + 2]);
      highest = std::max(highest, peak);
      lowest = std::min(lowest, peak);
    }
  }
  return RejectsTile(guard, highest, lowest);
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(FindPixelPeaks);
HWY_EXPORT(IsRejected);

// The scratch holds the two lists, and then a peak for each pixel of the input.
int64_t TriageScratchBytes(const WinogradPlan& plan) {
  const ConvGeometry& g = plan.geometry;
  return (plan.tiles() + g.batch * g.out_pixels()) * int64_t{sizeof(int64_t)} +
         g.batch * g.in_pixels() * int64_t{sizeof(int32_t)};
}

Triage TriageTiles(const WinogradPlan& plan, const WinogradGuard& guard, const float* x,
                   std::byte* scratch, ThreadPool& pool) {
  const ConvGeometry& g = plan.geometry;
  const int64_t count = plan.tiles();
  auto* const tiles = reinterpret_cast<int64_t*>(scratch);
  int64_t* const pixels = tiles + count;
  auto* const peaks = reinterpret_cast<int32_t*>(pixels + g.batch * g.out_pixels());

  pool.ParallelFor(g.batch * g.in_pixels(), 2 + 0.05 * static_cast<double>(g.in_channels),
                   [&](int64_t begin, int64_t end, int) {
                     HWY_DYNAMIC_DISPATCH(FindPixelPeaks)(guard, x, g.in_channels, begin, end,
                                                          peaks);
                   });
  pool.ParallelFor(count, 60, [&](int64_t begin, int64_t end, int) {
    for (int64_t tile = begin; tile < end; ++tile) {
      tiles[tile] = HWY_DYNAMIC_DISPATCH(IsRejected)(plan, guard, peaks, tile) ? -1 : tile;
    }
  });

  int64_t *tiles_end = tiles, *pixels_end = pixels;
  for (int64_t tile = 0; tile < count; ++tile) {
    if (tiles[tile] >= 0) {
      *tiles_end++ = tile;
      continue;
    }
    const TilePlace place = plan.PlaceOf(tile);
    for (int64_t row = 0; row < std::min(plan.tile, g.height.out - place.row); ++row) {
      for (int64_t i = 0; i < std::min(plan.tile, g.width.out - place.column); ++i) {
        *pixels_end++ = plan.PixelOf(place) + row * g.width.out + i;
      }
    }
  }
  return {{tiles, tiles_end}, {pixels, pixels_end}};
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
