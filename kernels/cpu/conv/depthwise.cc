#include "kernels/cpu/conv/depthwise.h"

#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/depthwise.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/conv/depthwise_bands-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using depthwise::D;

// A band's input and output stay in L1 while it is worked on.
constexpr int64_t kBandPixels = 4096;
constexpr int64_t kMinBandRows = 8;
// How far loads and stores stray beyond a band's rows, at most.
constexpr int64_t kMargin = kMaxDepthwiseStride * (kLanes<D> + 1);

class DepthwiseKernel final : public Kernel {
 public:
  DepthwiseKernel(const KernelRequest& request, const ConvGeometry& geometry, ThreadPool& pool)
      : Kernel(SpecFor(request, geometry, pool)),
        g_(geometry),
        dtype_(request.output.dtype),
        epilogue_(*EpilogueOf(request.primitive)),
        cut_(geometry),
        masks_(depthwise::PixelMasks(geometry.width)),
        pool_(pool) {}

  absl::Status Run(const KernelArgs& args, Stream& /*stream*/) const override {
    const double cost = 3.0 * static_cast<double>(cut_.rows * CeilDiv(g_.width.out, kLanes<D>));
    pool_.ParallelFor(g_.batch * g_.groups * cut_.bands, cost,
                      [&](int64_t begin, int64_t end, int worker) {
                        auto* const scratch = reinterpret_cast<float*>(args.scratch);
                        RunBands(args, scratch + worker * cut_.scratch_pixels, begin, end);
                      });
    return absl::OkStatus();
  }

 private:
  // A worker's scratch has room for a band's input between two margins, and then for its sums.
  struct Cut {
    explicit Cut(const ConvGeometry& g)
        : bands(CeilDiv(g.height.out,
                        std::max(kMinBandRows, kBandPixels / (g.width.in * g.height.stride)))),
          rows(CeilDiv(g.height.out, bands)),
          sums_offset(((rows - 1) * g.height.stride + g.height.taps) * g.width.in + 2 * kMargin),
          scratch_pixels(RoundUp(sums_offset + rows * g.width.out + kMargin, Device::kAlignment)) {}

    int64_t bands, rows, sums_offset, scratch_pixels;
  };

  static KernelSpec SpecFor(const KernelRequest& request, const ConvGeometry& geometry,
                            const ThreadPool& pool) {
    KernelSpec spec = KernelSpec::RowMajor(
        fmt::format("depthwise {}x{} in place", geometry.height.taps, geometry.width.taps),
        request);
    spec.inputs[1].layout.dtype = DType::kFloat32;
    if (EpilogueOf(request.primitive)->bias) spec.inputs[2].layout.dtype = DType::kFloat32;
    spec.scratch_bytes =
        Cut(geometry).scratch_pixels * pool.thread_count() * int64_t{sizeof(float)};
    return spec;
  }

  void RunBands(const KernelArgs& args, float* scratch, int64_t begin, int64_t end) const {
    const ConvOutput<float> output(dtype_, epilogue_, args);
    const auto* const bias = reinterpret_cast<const float*>(EpilogueArgs(epilogue_, args).bias);
    const int64_t x_size = g_.batch * g_.groups * g_.in_pixels();
    const bool stores_in_place = output.is_plain() && g_.width.out >= kLanes<D> &&
                                 !epilogue_.ActivationIs(Opcode::kHardSwish);
    const bool clamps = stores_in_place && epilogue_.rectifies();
    const auto run_band = clamps ? depthwise::BandFunctionFor<true>(g_.width)
                                 : depthwise::BandFunctionFor<false>(g_.width);

    int64_t plane = begin / cut_.bands, channel = plane % g_.groups;
    int64_t first_row = begin % cut_.bands * cut_.rows;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t y_rows = std::min(cut_.rows, g_.height.out - first_row);
      const int64_t top = g_.height.origin(first_row), x_row = std::max<int64_t>(top, 0);
      const int64_t x_rows =
          std::min(g_.height.origin(first_row + y_rows - 1) + g_.height.taps, g_.height.in) - x_row;
      const int64_t x_begin = (plane * g_.height.in + x_row) * g_.width.in;
      const int64_t x_end = x_begin + x_rows * g_.width.in;
      const int64_t y_begin = (plane * g_.height.out + first_row) * g_.width.out;
      const int64_t y_count = y_rows * g_.width.out;
      // The next band is further down this plane, or at the top of the next.
      const bool ends_plane = first_row + y_rows == g_.height.out;
      const int64_t next_row = ends_plane ? g_.height.in : g_.height.origin(first_row + y_rows);
      const int64_t next_x = (plane * g_.height.in + next_row) * g_.width.in;
      // Stray loads must stay inside the tensor.
      const bool loads_in_place =
          dtype_ == DType::kFloat32 && x_begin >= g_.width.pad && x_end + kMargin <= x_size;

      run_band(
          {.x = loads_in_place ? args.input<float>(0) + x_begin
                               : CopyBand(args, x_begin, x_end - x_begin, scratch),
           .x_rows = x_rows,
           .top = top - x_row,
           .y = stores_in_place ? args.output_as<float>() + y_begin : scratch + cut_.sums_offset,
           .y_rows = y_rows,
           .weights = args.input<float>(1) + channel * g_.taps(),
           .bias = bias != nullptr ? bias[channel] : 0,
           .masks = masks_.data(),
           .next_x = args.inputs[0] + next_x * output.element_bytes(),
           .next_y = output.address(y_begin + y_count)},
          g_, output);
      if (!stores_in_place) output.WriteRun(scratch + cut_.sums_offset, y_count, y_begin);

      first_row += cut_.rows;
      if (!ends_plane) continue;
      first_row = 0;
      ++plane;
      if (++channel == g_.groups) channel = 0;
    }
  }

  // Widens `count` elements of x into the scratch, between margins of zeros.
  const float* CopyBand(const KernelArgs& args, int64_t first, int64_t count,
                        float* scratch) const {
    float* const to = scratch + kMargin;
    std::fill_n(scratch, kMargin, 0.0f);
    std::fill_n(to + count, kMargin, 0.0f);
    VisitStored<float>(dtype_, [&]<typename Stored>(std::type_identity<Stored>) HWY_ATTR {
      const Stored* const from = args.input<Stored>(0) + first;
      int64_t i = 0;
      for (; i + kLanes<D> <= count; i += kLanes<D>)
        hn::StoreU(LoadWide(D(), from + i), D(), to + i);
      if (i < count) hn::StoreU(LoadWideN(D(), from + i, count - i), D(), to + i);
    });
    return to;
  }

  const ConvGeometry g_;
  const DType dtype_;
  const Epilogue epilogue_;
  const Cut cut_;
  const std::vector<uint32_t> masks_;
  ThreadPool& pool_;
};

std::unique_ptr<Kernel> MakeDepthwiseKernel(const KernelRequest& request,
                                            const ConvGeometry& geometry, ThreadPool& pool) {
  return std::make_unique<DepthwiseKernel>(request, geometry, pool);
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeDepthwiseKernel);

bool SuitsDepthwiseKernel(const ConvGeometry& geometry, DType dtype) {
  constexpr int64_t kMaxWidth = 640;  // In wider images, a band would not fit the cache.
  const ConvAxis &rows = geometry.height, &columns = geometry.width;
  // Every window holds a pixel of the input, and that of a 3x3 holds its middle one.
  const auto stays_close = [](const ConvAxis& axis, int64_t overhang) {
    return axis.dilation == 1 && axis.stride <= kMaxDepthwiseStride && axis.pad <= overhang &&
           axis.origin(axis.out - 1) + axis.taps <= axis.in + overhang;
  };
  const bool rolls = rows.taps == 3 && columns.taps == 3 && rows.stride == columns.stride &&
                     columns.stride <= 2 && stays_close(rows, 1) && stays_close(columns, 1);
  const bool skips = columns.stride > 1 && columns.taps <= columns.stride &&
                     rows.taps <= kMaxDepthwiseRows && stays_close(rows, rows.taps - 1) &&
                     stays_close(columns, columns.taps - 1);
  return (rolls || skips) && dtype != DType::kFloat64 && geometry.in_channels == 1 &&
         geometry.out_channels == 1 && geometry.depth.is_pointwise() && geometry.depth.in == 1 &&
         columns.in <= kMaxWidth;
}

KernelOr PrepareDepthwiseConv(const KernelRequest& request, const ConvGeometry& geometry,
                              ThreadPool& pool) {
  if (!SuitsDepthwiseKernel(geometry, request.output.dtype)) {
    return Decline("it is no light depthwise window");
  }
  return HWY_DYNAMIC_DISPATCH(MakeDepthwiseKernel)(request, geometry, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
