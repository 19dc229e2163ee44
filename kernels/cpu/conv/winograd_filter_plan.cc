#include "kernels/cpu/conv/winograd_filter_plan.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "kernels/backend/yield_point.h"
#include "kernels/cpu/conv/winograd_points.h"

namespace opserve::cpu {
namespace {

// A chunk's values at one point, of both blocks, then fit L1.
constexpr int64_t kMaxChunkTiles = 112;
// The transformed chunks stay within some tens of megabytes.
constexpr int64_t kMaxChannels = 2048;
// Transforming the products back costs as much as this many more tiles would.
constexpr int64_t kTilesPerTransform = 12;
constexpr int64_t kTasksPerThread = 2;

}  // namespace

std::optional<WinogradFilterPlan> WinogradFilterPlan::For(const ConvGeometry& geometry,
                                                          int thread_count) {
  const ConvGeometry& g = geometry;
  if (g.groups != 1 || !g.depth.is_pointwise() || g.depth.in != 1 || !g.height.suits_winograd() ||
      !g.width.suits_winograd() || std::max(g.in_channels, g.out_channels) > kMaxChannels) {
    return std::nullopt;
  }
  WinogradFilterPlan plan{geometry};
  const double direct = g.multiplies_per_image() * static_cast<double>(g.batch);
  const double ours = static_cast<double>(plan.tiles() + kTilesPerTransform) *
                      static_cast<double>((kPoints + 1) * plan.pairs() * kPair);
  if (direct < kMinWinogradMultiplies || ours > 0.6 * direct) return std::nullopt;
  const int64_t chunks = CeilDiv(plan.tiles(), kMaxChunkTiles);
  plan.chunk_tiles = CeilDiv(plan.tiles(), chunks);
  plan.parts = thread_count == 1 ? 1 : CeilDiv(kTasksPerThread * thread_count, plan.pairs());
  plan.parts = std::min(plan.parts, CeilDiv(plan.tiles(), plan.chunk_tiles));
  return plan;
}

bool HasRoundChannel(const float* image, int64_t pixels, int64_t channels) {
  constexpr uint32_t kLowBits = 0xFFF, kMagnitude = 0x7FFFFFFF;
  // The channels that have shown no long value yet, each with whether it has shown any.
  std::vector<std::pair<int64_t, bool>> open(channels);
  for (int64_t channel = 0; channel < channels; ++channel) open[channel].first = channel;
  for (int64_t pixel = 0; pixel < pixels && !open.empty(); ++pixel, image += channels) {
    size_t kept = 0;
    for (const auto [channel, is_used] : open) {
      const auto bits = std::bit_cast<uint32_t>(image[channel]);
      if ((bits & kLowBits) == 0) open[kept++] = {channel, is_used || (bits & kMagnitude) != 0};
    }
    open.resize(kept);
  }
  return std::ranges::any_of(open, [](const auto& channel) { return channel.second; });
}

void SumDirectly(const ConvGeometry& geometry, const float* dy, const float* x,
                 std::span<const int64_t> elements, float* gradient) {
  const ConvGeometry& g = geometry;
  struct Sum {
    int64_t out_channel, in_channel, row_shift, column_shift;
    double total = 0;
  };
  std::vector<Sum> sums;
  sums.reserve(elements.size());
  for (const int64_t element : elements) {
    const int64_t pair = element / g.taps(), tap = element % g.taps();
    sums.push_back({pair / g.in_channels, pair % g.in_channels,
                    g.height.origin(0) + tap / g.width.taps,
                    g.width.origin(0) + tap % g.width.taps});
  }
  for (int64_t line = 0; line < g.batch * g.height.out; ++line) {
    const int64_t image = line / g.height.out, row = line % g.height.out;
    if (row == 0 && !Yield()) return;
    for (Sum& sum : sums) {
      if (!g.height.contains(row + sum.row_shift)) continue;
      const int64_t in_pixel =
          (image * g.height.in + row + sum.row_shift) * g.width.in + sum.column_shift;
      const int64_t end = std::min(g.width.out, g.width.in - sum.column_shift);
      double of_line = 0;
      for (int64_t i = std::max<int64_t>(-sum.column_shift, 0); i < end; ++i) {
        of_line +=
            static_cast<double>(dy[(line * g.width.out + i) * g.out_channels + sum.out_channel]) *
            x[(in_pixel + i) * g.in_channels + sum.in_channel];
      }
      sum.total += of_line;
    }
  }
  for (size_t i = 0; i < sums.size(); ++i)
    gradient[elements[i]] = static_cast<float>(sums[i].total);
}

}  // namespace opserve::cpu
