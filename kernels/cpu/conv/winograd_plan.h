// How Winograd's convolution cuts up its work, and what it makes of the weights.
//
// The output is cut into square tiles, each of which reads a patch two pixels larger. Patches and
// filters are transformed into values at a grid of points. At each point, the convolution is one
// GEMM: [tiles, input channels] times [input channels, output channels]. The results are
// transformed back. A 4x4 tile then takes 36 multiplies per pair of channels, and not 144. Taps in
// depth count as more input channels.
//
// With tiles of one output, the points are the nine taps and nothing is transformed. That is the
// direct method, which takes the tiles that the guard rejects.
#pragma once

#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Of a tile's first output.
struct TilePlace {
  int64_t image, plane, row, column;
};

struct WinogradPlan {
  // Nothing where the method does not apply, or would not be faster.
  static std::optional<WinogradPlan> For(const ConvGeometry& geometry, int64_t lanes,
                                         int64_t panel_width, int thread_count);

  // The same in tiles of one output.
  WinogradPlan Direct(int thread_count) const;

  // A task is a band of tiles by a block of this many output channels.
  static constexpr int64_t kBlockChannels = 64;

  ConvGeometry geometry;
  int64_t lanes, panel_width;
  int64_t tile;        // Its side: 1, 2 or 4.
  int64_t band_tiles;  // The last band may have fewer.

  int64_t points() const { return (tile + 2) * (tile + 2); }
  int64_t tiles_down() const { return CeilDiv(geometry.height.out, tile); }
  int64_t tiles_across() const { return CeilDiv(geometry.width.out, tile); }
  int64_t tiles() const {
    return geometry.batch * geometry.depth.out * tiles_down() * tiles_across();
  }
  TilePlace PlaceOf(int64_t index) const {
    const int64_t across = tiles_across(), down = tiles_down(), planes = geometry.depth.out;
    const int64_t line = index / across, plane = line / down;
    return {plane / planes, plane % planes, line % down * tile, index % across * tile};
  }
  // Among the output's pixels.
  int64_t PixelOf(const TilePlace& place) const {
    const ConvGeometry& g = geometry;
    return ((place.image * g.depth.out + place.plane) * g.height.out + place.row) * g.width.out +
           place.column;
  }
  int64_t blocks() const { return CeilDiv(geometry.out_channels, kBlockChannels); }
  // Of the products.
  int64_t depth() const { return geometry.depth.taps * geometry.in_channels; }
  int64_t packed_channels() const { return RoundUp(geometry.out_channels, panel_width); }
  int64_t packed_weights() const { return points() * depth() * packed_channels(); }

  // A worker's scratch, in floats: zeros that stand for padding, the transformed patches as
  // [point][tile][depth], and the products as [point][tile][channel of the block]. An extra cache
  // line keeps the points from falling into the same sets of the cache.
  int64_t zeros_size() const { return RoundUp(geometry.in_channels, kLine); }
  int64_t patch_pitch() const { return RoundUp(depth(), kLine) | kLine; }
  int64_t patches_pitch() const { return (band_tiles * patch_pitch()) | kLine; }
  int64_t products_pitch() const { return band_tiles * kBlockChannels + kLine; }
  int64_t scratch_size() const {
    return RoundUp(zeros_size() + points() * (patches_pitch() + products_pitch()),
                   Device::kAlignment / sizeof(float));
  }

  // A rough time for all the work on one thread, in nanoseconds.
  double cost() const;

  // The transformed filters, as [block][point][panel][depth][channel of the panel].
  // They are made from row-major float32 weights, on the threads of `pool`.
  Packing Weights(const TensorType& weight, ThreadPool& pool) const;

 private:
  static constexpr int64_t kLine = 16;
};

}  // namespace opserve::cpu
