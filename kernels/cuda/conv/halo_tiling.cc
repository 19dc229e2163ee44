#include "kernels/cuda/conv/halo_tiling.h"

#include "kernels/core/shape.h"

namespace opserve::cuda {
namespace {

// Fewer blocks than this all run at once, so their idle threads cost nothing.
constexpr int64_t kBlocksInOneWave = 1024;
constexpr int64_t kMaxOutputsPerUsefulOne = 4;

int64_t HaloAlong(const ConvAxis& axis, int bits) {
  return ((int64_t{1} << bits) - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
}

Divisor TilesAlong(const ConvAxis& axis, int bits) {
  return Divisor(CeilDiv(axis.out, int64_t{1} << bits));
}

std::optional<HaloTiling> TilingOf(const ConvProblem& p, const TileLimits& limits, int height_bits,
                                   int width_bits) {
  const int depth_bits = limits.output_bits - height_bits - width_bits;
  const int64_t depth = HaloAlong(p.depth, depth_bits), height = HaloAlong(p.height, height_bits);
  const int64_t width = RoundUp(HaloAlong(p.width, width_bits), limits.halo_width_multiple);
  if (height * width > limits.max_halo_pixels / depth) return std::nullopt;
  HaloTiling tiling{depth_bits,
                    height_bits,
                    width_bits,
                    TilesAlong(p.depth, depth_bits),
                    TilesAlong(p.height, height_bits),
                    TilesAlong(p.width, width_bits),
                    Divisor(height),
                    Divisor(width),
                    static_cast<int>(depth * height * width)};
  tiling.blocks = int64_t{p.batch} * tiling.depth_tiles.value() * tiling.height_tiles.value() *
                  tiling.width_tiles.value();
  return tiling;
}

}  // namespace

std::optional<HaloTiling> ChooseTiling(const ConvProblem& p, const TileLimits& limits) {
  const int64_t tile_outputs = int64_t{1} << limits.output_bits;
  // Staging a pixel costs about as much as 32 multiplications. Narrow rows waste part of each
  // memory transaction, which counts as 8 more pixels a row.
  const auto cost = [&](const HaloTiling& tiling) {
    const double staged = tiling.halo_pixels * (1 + 8.0 / tiling.halo_width.value());
    return static_cast<double>(tiling.blocks) *
           (32 * staged + static_cast<double>(tile_outputs * p.taps()));
  };
  std::optional<HaloTiling> best;
  for (int width_bits = limits.min_width_bits; width_bits <= limits.output_bits; ++width_bits) {
    for (int height_bits = 0; width_bits + height_bits <= limits.output_bits; ++height_bits) {
      const std::optional<HaloTiling> tiling = TilingOf(p, limits, height_bits, width_bits);
      if (tiling && (!best || cost(*tiling) < cost(*best))) best = tiling;
    }
  }
  const int64_t outputs = int64_t{p.batch} * p.depth.out * p.height.out * p.width.out;
  const bool mostly_idle = best && best->blocks > kBlocksInOneWave &&
                           best->blocks * tile_outputs > kMaxOutputsPerUsefulOne * outputs;
  return mostly_idle ? std::nullopt : best;
}

}  // namespace opserve::cuda
