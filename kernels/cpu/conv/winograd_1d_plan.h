// How Winograd's 1-D convolution cuts up its work, and what it makes of the weights.
//
// A tile is 4 outputs that lie one dilation apart. A group is as many interleaved tiles as the
// dilation, so it covers a run of the output. A filter of 3 to 5 taps and a patch of 3 more pixels
// than that are transformed into values at as many points. At each point, the convolution is a GEMM
// of [tiles, input channels] and [input channels, output channels].
//
// A longer filter is cut into segments of 4 taps. A tile's second segment then reads the patch of
// the tile in the next group, so each patch is still transformed once. For 11 taps, a tile takes 20
// multiplies per pair of channels, and not 44.
#pragma once

#include <array>

#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/conv/winograd_points.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// The points for a segment: pairs of opposite sign, then 0 if the taps are odd, then infinity.
struct SegmentPoints {
  int taps;

  constexpr int count() const { return taps + 3; }
  constexpr int pairs() const { return taps == 3 ? 2 : 3; }
  constexpr bool has_zero() const { return taps % 2 == 1; }
  constexpr float pair(int i) const {
    return taps == 3 ? std::array{kNearPoint, kFarPoint}[i] : std::array{0.5f, 1.0f, 2.0f}[i];
  }
  constexpr float finite(int point) const {
    return point == 2 * pairs() ? 0 : point % 2 == 0 ? pair(point / 2) : -pair(point / 2);
  }
};

struct Winograd1dPlan {
  // Nothing where the method does not apply, or would not be faster.
  static std::optional<Winograd1dPlan> For(const ConvGeometry& geometry, int64_t lanes,
                                           int64_t panel_width);

  static constexpr int kTile = 4;
  // A task is a band of an image's groups by a block of this many output channels.
  static constexpr int64_t kBlockChannels = 64;

  ConvGeometry geometry;
  int64_t lanes, panel_width;
  int64_t band_groups = 0;  // The last band may have fewer.

  int64_t dilation() const { return geometry.width.dilation; }
  SegmentPoints points() const {
    return {geometry.width.taps <= 5 ? static_cast<int>(geometry.width.taps) : kTile};
  }
  int64_t segments() const { return CeilDiv(geometry.width.taps, points().taps); }
  // Infinity takes only a segment's last tap, which a short last segment lacks.
  int64_t segments_at(int point) const {
    return point + 1 < points().count() ? segments() : geometry.width.taps / points().taps;
  }
  // How many pixels are mixed into a tile.
  int64_t tile_span() const { return (segments() - 1) * kTile + points().count(); }
  // How many neighbouring pixels so many groups read.
  int64_t PixelsUnder(int64_t groups) const {
    return ((groups - 1) * kTile + tile_span()) * dilation();
  }
  int64_t groups() const { return CeilDiv(geometry.width.out, kTile * dilation()); }
  int64_t bands() const { return CeilDiv(groups(), band_groups); }
  int64_t blocks() const { return CeilDiv(geometry.out_channels, kBlockChannels); }
  // Of one panel at one point, in floats.
  int64_t panel_size() const { return segments() * geometry.in_channels * panel_width; }

  // A worker's scratch, in floats: a padded copy of a band's pixels, their peaks, the transformed
  // patches as [point][patch][channel], and the products as [point][tile][channel of the block]. An
  // extra cache line keeps patches and points from falling into the same sets of the cache.
  int64_t padded_size() const {
    return RoundUp(PixelsUnder(band_groups) * geometry.in_channels, kLine);
  }
  int64_t peaks_size() const { return RoundUp(PixelsUnder(band_groups), kLine); }
  int64_t patch_pitch() const { return RoundUp(geometry.in_channels, kLine) | kLine; }
  int64_t patches_pitch() const {
    return ((band_groups + segments() - 1) * dilation() * patch_pitch()) | kLine;
  }
  int64_t products_pitch() const { return band_groups * dilation() * kBlockChannels + kLine; }
  int64_t scratch_size() const {
    return RoundUp(
        padded_size() + peaks_size() + points().count() * (patches_pitch() + products_pitch()),
        Device::kAlignment / sizeof(float));
  }

  // A rough time for one image on one thread, in nanoseconds.
  double cost() const;

  // The transformed filters, as [panel][point][segment][input channel][channel of the panel].
  // They are made from row-major float32 weights, on the threads of `pool`.
  Packing Weights(ThreadPool& pool) const;

 private:
  static constexpr int64_t kLine = 16;
};

}  // namespace opserve::cpu
