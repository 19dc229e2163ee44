// How winograd_filter.h cuts up its work, and the part of its guard that needs no vectors.
#pragma once

#include "kernels/cpu/conv/geometry.h"

namespace opserve::cpu {

// The channels go in blocks, and the tiles in chunks. A round transforms `parts` chunks, and then
// multiplies each block of dy by each of x. Each part has totals of its own, so that a layer of few
// channels still has work for every thread.
struct WinogradFilterPlan {
  static constexpr int64_t kTile = 4, kPoints = 36, kTaps = 9, kBlock = 32;
  static constexpr int64_t kPair = kBlock * kBlock;

  // Nothing where the method does not apply, or would not be faster.
  static std::optional<WinogradFilterPlan> For(const ConvGeometry& geometry, int thread_count);

  ConvGeometry geometry;
  int64_t chunk_tiles, parts;

  int64_t tiles_down() const { return CeilDiv(geometry.height.out, kTile); }
  int64_t tiles_across() const { return CeilDiv(geometry.width.out, kTile); }
  int64_t tiles() const { return geometry.batch * tiles_down() * tiles_across(); }
  int64_t dy_blocks() const { return CeilDiv(geometry.out_channels, kBlock); }
  int64_t x_blocks() const { return CeilDiv(geometry.in_channels, kBlock); }
  int64_t pairs() const { return dy_blocks() * x_blocks(); }

  // The rest are in floats. The sizes of the terms follow the points, and the taps, as one more.
  // An extra cache line keeps the points from falling into the same sets of the cache.

  // A block's values are [point][tile of the chunk][channel], and a part has dy's and then x's.
  int64_t point_pitch() const { return chunk_tiles * kBlock + kLine; }
  int64_t block_size() const { return (kPoints + 1) * point_pitch(); }
  int64_t part_size() const { return (dy_blocks() + x_blocks()) * block_size(); }
  // A worker's products are [point][channel of dy][channel of x], and totals have taps for points.
  static constexpr int64_t kLine = 16, kPairPitch = kPair + kLine;
  static constexpr int64_t kProductsSize = (kPoints + 1) * kPairPitch;
  static constexpr int64_t kTotalsSize = (kTaps + 1) * kPairPitch;
};

// Whether a channel that is not all zeros has only values of up to 12 significant bits. One factor
// of a product that float32 holds exactly is such a value.
bool HasRoundChannel(const float* image, int64_t pixels, int64_t channels);

// Sums some elements of the row-major `gradient` directly, in one pass over the channels-last
// images.
void SumDirectly(const ConvGeometry& geometry, const float* dy, const float* x,
                 std::span<const int64_t> elements, float* gradient);

}  // namespace opserve::cpu
