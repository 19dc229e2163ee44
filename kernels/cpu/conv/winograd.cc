#include "kernels/cpu/conv/winograd.h"

#include <absl/container/inlined_vector.h>

#include "kernels/cpu/conv/packing.h"
#include "kernels/cpu/conv/winograd_plan.h"
#include "kernels/cpu/conv/winograd_triage.h"
#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/conv/winograd_transforms-inl.h"
#include "kernels/cpu/matmul/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockChannels = WinogradPlan::kBlockChannels;

// `products` is [tiles][kBlockChannels], and its columns are those of the panel.
template <int kVectors>
HWY_NOINLINE HWY_FLATTEN void MultiplyPanel(const float* patches, int64_t pitch, int64_t tiles,
                                            const float* panel, int64_t depth, float* products) {
  PanelPrefetcher prefetcher(panel + depth * kPanelWidth, tiles);
  ForEachRowTile(tiles, [&](auto rows, int64_t first) HWY_ATTR {
    FloatVector sums[rows][kVectors];
    MultiplyTile(patches + first * pitch, pitch, panel, depth, prefetcher, sums);
    StoreTile(sums, products + first * kBlockChannels, kBlockChannels);
  });
}

// Runs tasks on one thread, for a plan with tiles of kTile.
template <int kTile>
class WinogradWorker {
 public:
  WinogradWorker(const WinogradPlan& plan, const Epilogue& epilogue, const KernelArgs& args,
                 const float* weights, float* scratch)
      : plan_(plan),
        x_(args.input<float>(0)),
        weights_(weights),
        output_(epilogue, args),
        zeros_(scratch),
        patches_(zeros_ + plan.zeros_size()),
        products_(patches_ + plan.points() * plan.patches_pitch()) {}

  // Tasks are numbered as [band][block]. `held_band` is the one whose patches the scratch holds.
  void Run(std::span<const int64_t> tiles, int64_t begin, int64_t end, int64_t& held_band) {
    std::fill_n(zeros_, plan_.zeros_size(), 0.0f);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t band = task / plan_.blocks(), channel = task % plan_.blocks() * kBlockChannels;
      const int64_t first = band * plan_.band_tiles;
      const int64_t count = std::min(plan_.band_tiles, std::ssize(tiles) - first);
      if (std::exchange(held_band, band) != band) ReadPatches<kTile + 2>(&tiles[first], count);
      Multiply(count, channel);
      WriteTiles<kTile>(&tiles[first], count, channel);
    }
  }

 private:
  // From the place of `tiles[i - 1]`. Most tiles follow their neighbours, which spares dividing.
  HWY_INLINE void MoveTo(const int64_t* tiles, int64_t i, TilePlace& place) const {
    const bool follows = i > 0 && tiles[i] == tiles[i - 1] + 1;
    place.column += kTile;
    if (!follows || place.column >= plan_.geometry.width.out) place = plan_.PlaceOf(tiles[i]);
  }

  template <int kSide>
  HWY_NOINLINE HWY_FLATTEN void ReadPatches(const int64_t* tiles, int64_t count) {
    const ConvGeometry g = plan_.geometry;
    const int64_t channels = g.in_channels, point_pitch = plan_.patches_pitch();
    TilePlace place{};
    for (int64_t tile = 0; tile < count; ++tile) {
      MoveTo(tiles, tile, place);
      for (int64_t tap = 0; tap < g.depth.taps; ++tap) {
        const float* pixels[kSide][kSide];
        FindPixels(place, tap, pixels);
        float* const patch = patches_ + tile * plan_.patch_pitch() + tap * channels;
        for (int64_t start = 0; start < channels; start += kFloatLanes) {
          // The last vector moves back to overlap the one before.
          const int64_t channel = std::min(start, channels - kFloatLanes);
          float* to = patch + channel;
          TransformSquare<kSide, kSide>(
              [&](int row, int column)
                  HWY_ATTR { return hn::LoadU(Floats(), pixels[row][column] + channel); },
              [&](int, int, FloatVector value) HWY_ATTR {
                hn::StoreU(value, Floats(), to);
                to += point_pitch;
              });
        }
      }
    }
  }

  template <int kSide>
  HWY_INLINE void FindPixels(const TilePlace& place, int64_t tap,
                             const float* (&pixels)[kSide][kSide]) const {
    const ConvGeometry& g = plan_.geometry;
    const int64_t plane = g.depth.origin(place.plane) + tap * g.depth.dilation;
    const int64_t top = g.height.origin(place.row), left = g.width.origin(place.column);
    for (int row = 0; row < kSide; ++row) {
      if (!g.depth.contains(plane) || !g.height.contains(top + row)) {
        std::ranges::fill(pixels[row], zeros_);
        continue;
      }
      const int64_t line =
          ((place.image * g.depth.in + plane) * g.height.in + top + row) * g.width.in;
      for (int column = 0; column < kSide; ++column) {
        pixels[row][column] =
            g.width.contains(left + column) ? x_ + (line + left + column) * g.in_channels : zeros_;
      }
    }
  }

  void Multiply(int64_t count, int64_t first_channel) {
    const int64_t depth = plan_.depth();
    const int64_t width = std::min(kBlockChannels, plan_.geometry.out_channels - first_channel);
    const float* panel = weights_ + first_channel * plan_.points() * depth;
    for (int64_t point = 0; point < plan_.points(); ++point) {
      for (int64_t channel = 0; channel < width; channel += kPanelWidth) {
        VisitVectorCount(width - channel, [&](auto vectors) {
          MultiplyPanel<vectors>(patches_ + point * plan_.patches_pitch(), plan_.patch_pitch(),
                                 count, panel, depth,
                                 products_ + point * plan_.products_pitch() + channel);
        });
        panel += depth * kPanelWidth;
      }
    }
  }

  template <int kSide>
  HWY_NOINLINE HWY_FLATTEN void WriteTiles(const int64_t* tiles, int64_t count,
                                           int64_t first_channel) {
    const ConvGeometry g = plan_.geometry;
    const GemmOutput output = output_;
    const int64_t width = std::min(kBlockChannels, g.out_channels - first_channel);
    const int64_t point_pitch = plan_.products_pitch(), row_pitch = g.width.out * g.out_channels;
    TilePlace place{};
    for (int64_t tile = 0; tile < count; ++tile) {
      MoveTo(tiles, tile, place);
      const int64_t rows = g.height.out - place.row, columns = g.width.out - place.column;
      const int64_t corner = plan_.PixelOf(place) * g.out_channels + first_channel;
      for (int64_t channel = 0; channel < width; channel += kFloatLanes) {
        const float* const from = products_ + tile * kBlockChannels + channel;
        FloatVector sums[kSide][1][kSide];
        TransformSquare<kSide + 2, kSide>(
            [&](int row, int column) HWY_ATTR {
              return hn::Load(Floats(), from + (row * (kSide + 2) + column) * point_pitch);
            },
            [&](int row, int column, FloatVector sum) HWY_ATTR { sums[row][0][column] = sum; });
        const auto write = [&](auto& vectors, int64_t first_place) HWY_ATTR {
          output.Write(
              vectors, [&](int) { return width - channel; },
              [&](int) { return first_channel + channel; },
              [&](int, int column) { return first_place + column * g.out_channels; });
        };
        for (int64_t row = 0; row < kSide && row < rows; ++row) {
          const int64_t start = corner + row * row_pitch + channel;
          if (columns >= kSide) write(sums[row], start);
          for (int64_t column = 0; columns < kSide && column < columns; ++column) {
            FloatVector one[1][1] = {{sums[row][0][column]}};
            write(one, start + column * g.out_channels);
          }
        }
      }
    }
  }

  const WinogradPlan& plan_;
  const float *const x_, *const weights_;
  const GemmOutput output_;
  float *const zeros_, *const patches_, *const products_;
};

template <int kTile>
void RunTiles(const WinogradPlan& plan, const Epilogue& epilogue, const KernelArgs& args,
              const std::byte* weights, std::span<const int64_t> tiles, ThreadPool& pool) {
  if (tiles.empty()) return;
  absl::InlinedVector<int64_t, 16> held_bands(pool.thread_count(), -1);
  const int64_t tasks = CeilDiv(std::ssize(tiles), plan.band_tiles) * plan.blocks();
  const double cost = plan.cost() / plan.tiles() * std::ssize(tiles) / tasks;
  pool.ParallelFor(tasks, cost, [&](int64_t begin, int64_t end, int worker) {
    float* const scratch = reinterpret_cast<float*>(args.scratch) + worker * plan.scratch_size();
    WinogradWorker<kTile>(plan, epilogue, args, reinterpret_cast<const float*>(weights), scratch)
        .Run(tiles, begin, end, held_bands[worker]);
  });
}

KernelOr PrepareWinograd(const KernelRequest& request, const ConvGeometry& geometry,
                         ThreadPool& pool) {
  const auto plan = WinogradPlan::For(geometry, kFloatLanes, kPanelWidth, pool.thread_count());
  if (!plan) return Decline("Winograd's method does not suit these sizes");
  const WinogradPlan direct = plan->Direct(pool.thread_count());
  const auto& conv = std::get<prim::Conv>(request.primitive);
  KernelSpec spec = ChannelsLastSpec(
      fmt::format("Winograd {0} in tiles of {1}x{1}", fmt::join(conv.window.size, "x"), plan->tile),
      request, DType::kFloat32);

  const Layout& weight = request.inputs[1];
  const Packing points = plan->Weights(weight, pool),
                filters = Joined(points, direct.Weights(weight, pool));
  spec.inputs[1].packing = Joined(filters, GuardPacking(weight));
  const int64_t taps_at = OffsetAfter(points), guard_at = OffsetAfter(filters);
  const int64_t triage_at = std::max(plan->scratch_size(), direct.scratch_size()) *
                            pool.thread_count() * int64_t{sizeof(float)};
  spec.scratch_bytes = triage_at + TriageScratchBytes(*plan);

  return MakeKernel(std::move(spec), [=, plan = *plan, epilogue = conv.epilogue, &pool](
                                         const KernelArgs& args, Stream&) {
    const std::byte* const weights = args.inputs[1];
    const auto [tiles, pixels] =
        TriageTiles(plan, *reinterpret_cast<const WinogradGuard*>(weights + guard_at),
                    args.input<float>(0), args.scratch + triage_at, pool);
    (plan.tile == 2 ? RunTiles<2> : RunTiles<4>)(plan, epilogue, args, weights, tiles, pool);
    RunTiles<1>(direct, epilogue, args, weights + taps_at, pixels, pool);
    return absl::OkStatus();
  });
}

bool SuitsWinograd(const ConvGeometry& geometry) {
  return WinogradPlan::For(geometry, kFloatLanes, kPanelWidth, /*thread_count=*/1).has_value();
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(PrepareWinograd);
HWY_EXPORT(SuitsWinograd);

bool WinogradRepaysPacking(const ConvGeometry& geometry) {
  constexpr int64_t kLeastPixels = 1024;
  return geometry.batch * geometry.out_pixels() >= kLeastPixels &&
         HWY_DYNAMIC_DISPATCH(SuitsWinograd)(geometry);
}

KernelOr PrepareWinogradConv(const KernelRequest& request, const ConvGeometry& geometry,
                             ThreadPool& pool) {
  if (!MayUseWinograd(request, WinogradRepaysPacking(geometry))) {
    return Decline("the request rules out Winograd's method");
  }
  return HWY_DYNAMIC_DISPATCH(PrepareWinograd)(request, geometry, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
