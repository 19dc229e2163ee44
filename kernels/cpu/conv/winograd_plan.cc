#include "kernels/cpu/conv/winograd_plan.h"

#include <algorithm>
#include <array>

#include "kernels/cpu/caches.h"
#include "kernels/cpu/conv/winograd_cost.h"
#include "kernels/cpu/conv/winograd_points.h"

namespace opserve::cpu {
namespace {

// A worker's scratch stays within some tens of megabytes.
constexpr int64_t kMaxDepth = 8192;

bool Applies(const ConvGeometry& g) {
  return g.multiplies_per_image() >= kMinWinogradMultiplies && g.groups == 1 &&
         g.height.suits_winograd() && g.width.suits_winograd() &&
         std::min(g.in_channels, g.out_channels) >= kMinWinogradChannels &&
         g.depth.taps * g.in_channels <= kMaxDepth;
}

// A band should fit L2. But where the weights do not, each band fetches them again, so it must be
// long enough to hide that.
int64_t ChooseBandTiles(const WinogradPlan& plan, int thread_count) {
  const int64_t floats = L2CacheBytes() / int64_t{sizeof(float)};
  const int64_t fitting = floats / plan.points() / (plan.depth() + WinogradPlan::kBlockChannels);
  const int64_t least = (plan.packed_weights() > 4 * floats ? 6 : 3) * plan.lanes;
  const int64_t most = std::clamp<int64_t>(fitting / 6 * 6, least, 96);
  int64_t bands = std::max<int64_t>(1, (plan.tiles() + most / 2) / most);
  if (bands < int64_t{4} * thread_count && plan.blocks() < thread_count) {
    bands = RoundUp(bands, thread_count);
  }
  return RoundUp(CeilDiv(plan.tiles(), bands), 6);
}

// The 3x3 taps of a panel's filters over one input channel and plane.
struct SlicePlace {
  int64_t source, filter_pitch, filters;  // Among the row-major weights.
  int64_t packed, point_pitch;
};

// Row `k` of the panel whose first filter is `first`.
SlicePlace PlaceOfSlice(const WinogradPlan& plan, int64_t first, int64_t k) {
  const ConvGeometry& g = plan.geometry;
  const int64_t depth = plan.depth(), filter_size = 9 * depth;
  const int64_t block = first - first % WinogradPlan::kBlockChannels;
  const int64_t block_width =
      std::min(WinogradPlan::kBlockChannels, plan.packed_channels() - block);
  const int64_t panel = (block * plan.points() + first - block) * depth;
  const int64_t plane = k / g.in_channels, channel = k % g.in_channels;
  return {first * filter_size + (channel * g.depth.taps + plane) * 9, filter_size,
          std::min(g.out_channels - first, plan.panel_width), panel + k * plan.panel_width,
          block_width * depth};
}

// Several rows of a panel are transformed together, so that each point is written in long runs.
constexpr int64_t kRunSize = 256;
using Run = std::array<double, kRunSize>;

// Takes the first `size` elements of each tap to each point. An empty transform copies them: 0
// times an infinite tap would spread it.
void TransformTaps(const FilterTransform& transform, const std::array<Run, 9>& taps, int64_t size,
                   float* point, int64_t point_pitch) {
  if (transform.empty()) {
    for (int tap = 0; tap < 9; ++tap)
      std::copy_n(taps[tap].begin(), size, point + tap * point_pitch);
  }
  for (const auto [top, middle, bottom] : transform) {
    std::array<Run, 3> columns;
    for (int x = 0; x < 3; ++x) {
      for (int64_t i = 0; i < size; ++i) {
        columns[x][i] = top * taps[x][i] + middle * taps[3 + x][i] + bottom * taps[6 + x][i];
      }
    }
    for (const auto [left, center, right] : transform) {
      for (int64_t i = 0; i < size; ++i) {
        point[i] = static_cast<float>(left * columns[0][i] + center * columns[1][i] +
                                      right * columns[2][i]);
      }
      point += point_pitch;
    }
  }
}

void PackPanel(const WinogradPlan& plan, const FilterTransform& transform, int64_t first,
               const float* source, float* packed) {
  const int64_t width = plan.panel_width;
  std::array<Run, 9> taps{};  // Surplus filters stay 0.
  for (int64_t k = 0; k < plan.depth(); k += kRunSize / width) {
    const int64_t rows = std::min(kRunSize / width, plan.depth() - k);
    for (int64_t row = 0; row < rows; ++row) {
      const SlicePlace at = PlaceOfSlice(plan, first, k + row);
      for (int64_t i = 0; i < at.filters; ++i) {
        const float* const filter = source + at.source + i * at.filter_pitch;
        for (int tap = 0; tap < 9; ++tap) taps[tap][row * width + i] = filter[tap];
      }
    }
    const SlicePlace at = PlaceOfSlice(plan, first, k);
    TransformTaps(transform, taps, rows * width, packed + at.packed, at.point_pitch);
  }
}

void PackWeights(const WinogradPlan& plan, const float* source, float* packed, ThreadPool& pool) {
  const FilterTransform transform =
      plan.tile > 1 ? FilterTransformFor(plan.tile) : FilterTransform();
  const int64_t panels = plan.packed_channels() / plan.panel_width;
  const auto cost = static_cast<double>(plan.points() * plan.depth() * plan.panel_width);
  pool.ParallelFor(panels, cost, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i)
      PackPanel(plan, transform, i * plan.panel_width, source, packed);
  });
}

// For tiles of 1, whose points are the taps themselves.
void UnpackWeights(const WinogradPlan& plan, const float* packed, float* source) {
  for (int64_t first = 0; first < plan.geometry.out_channels; first += plan.panel_width) {
    for (int64_t k = 0; k < plan.depth(); ++k) {
      const SlicePlace at = PlaceOfSlice(plan, first, k);
      for (int64_t i = 0; i < at.filters; ++i) {
        for (int tap = 0; tap < 9; ++tap) {
          source[at.source + i * at.filter_pitch + tap] =
              packed[at.packed + tap * at.point_pitch + i];
        }
      }
    }
  }
}

}  // namespace

std::optional<WinogradPlan> WinogradPlan::For(const ConvGeometry& geometry, int64_t lanes,
                                              int64_t panel_width, int thread_count) {
  if (!Applies(geometry)) return std::nullopt;
  ConvGeometry image = geometry;
  image.batch = 1;
  const WinogradPlan small{image, lanes, panel_width, 2}, large{image, lanes, panel_width, 4};
  // The 4x4 tile has larger weights and errors, so it must be clearly faster.
  WinogradPlan plan = large.cost() < 0.9 * small.cost() ? large : small;
  if (!IsWorthWinograd(plan.cost(), geometry, lanes)) return std::nullopt;
  plan.geometry = geometry;
  plan.band_tiles = ChooseBandTiles(plan, thread_count);
  return plan;
}

WinogradPlan WinogradPlan::Direct(int thread_count) const {
  WinogradPlan plan{geometry, lanes, panel_width, 1};
  plan.band_tiles = ChooseBandTiles(plan, thread_count);
  return plan;
}

double WinogradPlan::cost() const {
  const int64_t channels = RoundUp(geometry.out_channels, lanes);
  return points() * (GemmCost(tiles(), depth() * channels, lanes) +
                     TransformCost(tiles() * (depth() + channels), lanes));
}

Packing WinogradPlan::Weights(const TensorType& weight, ThreadPool& pool) const {
  const auto pack = [plan = *this, &pool](const std::byte* source, std::byte* packed, Stream&) {
    PackWeights(plan, reinterpret_cast<const float*>(source), reinterpret_cast<float*>(packed),
                pool);
    return absl::OkStatus();
  };
  const auto unpack = [plan = *this](const std::byte* packed, std::byte* source, Stream&) {
    UnpackWeights(plan, reinterpret_cast<const float*>(packed), reinterpret_cast<float*>(source));
    return absl::OkStatus();
  };
  return {.format = fmt::format("Winograd filters {}: tiles of {}, panels of {}", weight.shape,
                                tile, panel_width),
          .bytes = packed_weights() * int64_t{sizeof(float)},
          .pack = pack,
          .unpack = tile > 1 ? nullptr : decltype(Packing::unpack)(unpack)};
}

}  // namespace opserve::cpu
