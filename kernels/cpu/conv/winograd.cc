#include "kernels/cpu/conv/winograd.h"

#include <absl/container/inlined_vector.h>

#include "kernels/cpu/conv/winograd_plan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/conv/winograd_transforms-inl.h"
#include "kernels/cpu/gemm/output-inl.h"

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
    OPSERVE_UNROLL
    for (int row = 0; row < rows; ++row) {
      float* const to = products + (first + row) * kBlockChannels;
      OPSERVE_UNROLL
      for (int i = 0; i < kVectors; ++i) hn::Store(sums[row][i], Floats(), to + i * kFloatLanes);
    }
  });
}

// Runs tasks on one thread.
class WinogradWorker {
 public:
  WinogradWorker(const WinogradPlan& plan, const Epilogue& epilogue, const KernelArgs& args,
                 float* scratch)
      : plan_(plan),
        x_(args.input<float>(0)),
        weights_(args.input<float>(1)),
        output_(epilogue, args),
        zeros_(scratch),
        patches_(zeros_ + plan.zeros_size()),
        products_(patches_ + plan.points() * plan.patches_pitch()) {}

  // Tasks are numbered as [band][block]. `held_band` is the one whose patches the scratch holds.
  void Run(int64_t begin, int64_t end, int64_t& held_band) {
    std::fill_n(zeros_, plan_.zeros_size(), 0.0f);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t band = task / plan_.blocks(), channel = task % plan_.blocks() * kBlockChannels;
      const int64_t first = band * plan_.band_tiles;
      const int64_t count = std::min(plan_.band_tiles, plan_.tiles() - first);
      if (std::exchange(held_band, band) != band) {
        plan_.tile == 2 ? ReadPatches<4>(first, count) : ReadPatches<6>(first, count);
      }
      Multiply(count, channel);
      plan_.tile == 2 ? WriteTiles<2>(first, count, channel) : WriteTiles<4>(first, count, channel);
    }
  }

 private:
  // Of a tile's first output.
  struct Place {
    int64_t image, plane, row, column;
  };

  Place PlaceOf(int64_t tile) const {
    const int64_t across = plan_.tiles_across(), down = plan_.tiles_down();
    const int64_t plane = tile / across / down, planes = plan_.geometry.depth.out;
    return {plane / planes, plane % planes, tile / across % down * plan_.tile,
            tile % across * plan_.tile};
  }

  void Advance(Place& place) const {
    const ConvGeometry& g = plan_.geometry;
    place.image += StepAndWrap(place.column, plan_.tile, g.width.out) &&
                   StepAndWrap(place.row, plan_.tile, g.height.out) &&
                   StepAndWrap(place.plane, 1, g.depth.out);
  }

  template <int kSide>
  HWY_NOINLINE HWY_FLATTEN void ReadPatches(int64_t first, int64_t count) {
    const ConvGeometry g = plan_.geometry;
    const int64_t channels = g.in_channels, point_pitch = plan_.patches_pitch();
    Place place = PlaceOf(first);
    for (int64_t tile = 0; tile < count; ++tile, Advance(place)) {
      for (int64_t tap = 0; tap < g.depth.taps; ++tap) {
        const float* cells[kSide][kSide];
        FindCells(place, tap, cells);
        float* const patch = patches_ + tile * plan_.patch_pitch() + tap * channels;
        for (int64_t start = 0; start < channels; start += kFloatLanes) {
          // The last vector moves back to overlap the one before.
          const int64_t channel = std::min(start, channels - kFloatLanes);
          float* to = patch + channel;
          TransformSquare<kSide, kSide>(
              [&](int row, int column)
                  HWY_ATTR { return hn::LoadU(Floats(), cells[row][column] + channel); },
              [&](int, int, FloatVector value) HWY_ATTR {
                hn::StoreU(value, Floats(), to);
                to += point_pitch;
              });
        }
      }
    }
  }

  template <int kSide>
  HWY_INLINE void FindCells(const Place& place, int64_t tap,
                            const float* (&cells)[kSide][kSide]) const {
    const ConvGeometry& g = plan_.geometry;
    const int64_t plane = g.depth.origin(place.plane) + tap * g.depth.dilation;
    const int64_t top = g.height.origin(place.row), left = g.width.origin(place.column);
    for (int row = 0; row < kSide; ++row) {
      if (!g.depth.contains(plane) || !g.height.contains(top + row)) {
        std::ranges::fill(cells[row], zeros_);
        continue;
      }
      const int64_t line =
          ((place.image * g.depth.in + plane) * g.height.in + top + row) * g.width.in;
      for (int column = 0; column < kSide; ++column) {
        cells[row][column] =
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
  HWY_NOINLINE HWY_FLATTEN void WriteTiles(int64_t first, int64_t count, int64_t first_channel) {
    const ConvGeometry g = plan_.geometry;
    const ProductOutput output = output_;
    const int64_t width = std::min(kBlockChannels, g.out_channels - first_channel);
    const int64_t point_pitch = plan_.products_pitch(), row_pitch = g.width.out * g.out_channels;
    Place place = PlaceOf(first);
    for (int64_t tile = 0; tile < count; ++tile, Advance(place)) {
      const int64_t rows = g.height.out - place.row, columns = g.width.out - place.column;
      const int64_t line = (place.image * g.depth.out + place.plane) * g.height.out + place.row;
      const int64_t corner = line * row_pitch + place.column * g.out_channels + first_channel;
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
  const ProductOutput output_;
  float *const zeros_, *const patches_, *const products_;
};

std::unique_ptr<Kernel> PrepareWinograd(const KernelRequest& request, const ConvGeometry& geometry,
                                        ThreadPool& pool) {
  const auto plan = WinogradPlan::For(geometry, kFloatLanes, kPanelWidth, pool.thread_count());
  if (!plan) return nullptr;
  const auto& conv = std::get<prim::Conv>(request.primitive);
  KernelSpec spec = ChannelsLastSpec(
      fmt::format("Winograd {0} in tiles of {1}x{1}", fmt::join(conv.window.size, "x"), plan->tile),
      request, DType::kFloat32);
  spec.inputs[1] = plan->Weights(request.inputs[1]);
  spec.scratch_bytes = plan->scratch_size() * pool.thread_count() * int64_t{sizeof(float)};
  return MakeKernel(std::move(spec), [plan = *plan, epilogue = conv.epilogue, &pool](
                                         const KernelArgs& args, Stream&) {
    absl::InlinedVector<int64_t, 16> held_bands(pool.thread_count(), -1);
    const int64_t tasks = plan.bands() * plan.blocks();
    pool.ParallelFor(tasks, plan.cost() / tasks, [&](int64_t begin, int64_t end, int worker) {
      float* const scratch = reinterpret_cast<float*>(args.scratch) + worker * plan.scratch_size();
      WinogradWorker(plan, epilogue, args, scratch).Run(begin, end, held_bands[worker]);
    });
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(PrepareWinograd);

std::unique_ptr<Kernel> PrepareWinogradConv(const KernelRequest& request,
                                            const ConvGeometry& geometry, ThreadPool& pool) {
  if (!MayUseWinograd(request)) return nullptr;
  return HWY_DYNAMIC_DISPATCH(PrepareWinograd)(request, geometry, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
