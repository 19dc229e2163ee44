#include "kernels/cpu/conv/winograd_1d_plan.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "kernels/cpu/caches.h"
#include "kernels/cpu/conv/winograd_cost.h"

namespace opserve::cpu {
namespace {

// These keep a worker's scratch within some tens of megabytes.
constexpr int64_t kMaxTaps = 32, kMaxDilation = 32, kMaxChannels = 2048;
// Each band fetches all the weights again, and must be long enough to hide that.
constexpr int64_t kLeastBandTiles = 48, kMostBandTiles = 96;

// Three taps on a short line gain little, and take many runs to repay transforming the weights.
// That is also how a speech model encodes its text, whose rounding the later layers magnify.
bool IsTooShort(const ConvAxis& line) { return line.taps == 3 && line.out < 512; }

bool Applies(const ConvGeometry& g) {
  // A rejected tile adds its terms in one run, whose rounding errors would drift beyond this.
  constexpr int64_t kLongestSum = 16384;
  const ConvAxis& width = g.width;
  const auto is_absent = [](const ConvAxis& axis) { return axis.is_pointwise() && axis.in == 1; };
  return g.multiplies_per_image() >= kMinWinogradMultiplies && g.groups == 1 &&
         is_absent(g.depth) && is_absent(g.height) && width.stride == 1 && width.taps >= 3 &&
         width.taps <= kMaxTaps && width.dilation <= kMaxDilation && !IsTooShort(width) &&
         std::min(g.in_channels, g.out_channels) >= kMinWinogradChannels &&
         g.in_channels <= kMaxChannels && width.taps * g.in_channels <= kLongestSum;
}

// The patches of a band should fit half of L2.
int64_t ChooseBandGroups(const Winograd1dPlan& plan) {
  const int64_t floats = L2CacheBytes() / int64_t{sizeof(float)} / 2;
  const int64_t tiles = std::clamp(floats / plan.points().count() / plan.patch_pitch(),
                                   kLeastBandTiles, kMostBandTiles);
  const int64_t most = CeilDiv(tiles, plan.dilation());
  const int64_t bands = std::max<int64_t>(1, (plan.groups() + most / 2) / most);
  const int64_t whole_register_tiles = 6 / std::gcd<int64_t>(6, plan.dilation());
  return RoundUp(CeilDiv(plan.groups(), bands), whole_register_tiles);
}

// What each tap of a segment is multiplied by, for the value at `point`.
std::vector<double> FactorsAt(SegmentPoints points, int point) {
  std::vector<double> factors(points.taps);
  if (point + 1 == points.count()) {
    factors.back() = 1;
    return factors;
  }
  const double at = points.finite(point);
  double factor = 1;
  for (int other = 0; other + 1 < points.count(); ++other) {
    if (other != point) factor /= at - points.finite(other);
  }
  for (double& each : factors) each = std::exchange(factor, factor * at);
  return factors;
}

void PackPanel(const Winograd1dPlan& plan, int64_t first, const float* source, float* packed) {
  const ConvGeometry& g = plan.geometry;
  const SegmentPoints points = plan.points();
  const int64_t taps = g.width.taps, filters = std::min(plan.panel_width, g.out_channels - first);
  std::vector<std::vector<double>> factors(points.count());
  for (int point = 0; point < points.count(); ++point) factors[point] = FactorsAt(points, point);
  const int64_t width = plan.panel_width, point_pitch = plan.panel_size();
  // The segments of the panel's filters over one channel, as [tap][filter]. Surplus ones stay 0.
  std::vector<double> segments(points.taps * width), sums(width);
  for (int64_t start = 0; start < taps; start += points.taps) {
    const int64_t count = std::min<int64_t>(points.taps, taps - start);
    for (int64_t channel = 0; channel < g.in_channels; ++channel, packed += width) {
      for (int64_t i = 0; i < filters; ++i) {
        const float* const from = source + ((first + i) * g.in_channels + channel) * taps + start;
        for (int64_t tap = 0; tap < count; ++tap) segments[tap * width + i] = from[tap];
      }
      for (int point = 0; point < points.count(); ++point) {
        std::ranges::fill(sums, 0);
        for (int64_t tap = 0; tap < count; ++tap) {
          const double factor = factors[point][tap];
          for (int64_t i = 0; i < width; ++i) sums[i] += factor * segments[tap * width + i];
        }
        std::ranges::copy(sums, packed + point * point_pitch);
      }
    }
  }
}

}  // namespace

std::optional<Winograd1dPlan> Winograd1dPlan::For(const ConvGeometry& geometry, int64_t lanes,
                                                  int64_t panel_width) {
  if (!Applies(geometry)) return std::nullopt;
  Winograd1dPlan plan{geometry, lanes, panel_width};
  if (!IsWorthWinograd(plan.cost(), geometry, lanes)) return std::nullopt;
  plan.band_groups = ChooseBandGroups(plan);
  return plan;
}

double Winograd1dPlan::cost() const {
  const int64_t channels = RoundUp(geometry.out_channels, lanes);
  const int64_t tiles = groups() * dilation();
  return points().count() * (GemmCost(tiles, segments() * geometry.in_channels * channels, lanes) +
                             TransformCost(tiles * (geometry.in_channels + channels), lanes) / 2);
}

Packing Winograd1dPlan::Weights(ThreadPool& pool) const {
  const int64_t panels = CeilDiv(geometry.out_channels, panel_width);
  const int64_t size = points().count() * panel_size();
  const auto pack = [=, plan = *this, &pool](const std::byte* source, std::byte* packed, Stream&) {
    pool.ParallelFor(panels, 4 * static_cast<double>(size), [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        PackPanel(plan, i * plan.panel_width, reinterpret_cast<const float*>(source),
                  reinterpret_cast<float*>(packed) + i * size);
      }
    });
    return absl::OkStatus();
  };
  return {.format = fmt::format("Winograd 1-D filters: panels of {}", panel_width),
          .bytes = panels * size * int64_t{sizeof(float)},
          .pack = pack};
}

}  // namespace opserve::cpu
