// A plane is cut into bands of rows, and a band into strips one vector wide. A strip rolls down its
// rows with the weights and the unfinished sums in registers, so it loads each row once.
#include "kernels/cpu/conv/depthwise_3x3.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/depthwise_3x3.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/conv/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

constexpr int kTaps = 3;
// A band's input and output stay in the first cache while its strips pass over them.
constexpr int64_t kBandCells = 4096;
constexpr int64_t kMinBandRows = 8;
// How far loads and stores stray beyond a band's rows, at most.
constexpr int64_t kMargin = 2 * kLanes<D> + kTaps;

struct Band {
  const float* x;  // Its first row that is not padding.
  int64_t x_rows;
  int64_t top;  // The row under the first tap, counted from `x`: 0 or -1.
  float* y;
  int64_t y_rows;
  const float* weights;
  float bias;
  // What the next band reads and writes. No hardware prefetcher follows a strip.
  const std::byte *next_x, *next_y;
};

// What the three taps of a window's row read, for a vector of outputs.
struct Taps {
  V left, middle, right;
};

template <int kStride>
HWY_INLINE Taps LoadTaps(const float* from) {
  const D d;
  if constexpr (kStride == 1) {
    return {hn::LoadU(d, from), hn::LoadU(d, from + 1), hn::LoadU(d, from + 2)};
  } else {
    Taps taps;
    V unused;
    hn::LoadInterleaved2(d, from, taps.left, taps.middle);
    hn::LoadInterleaved2(d, from + 2, taps.right, unused);
    return taps;
  }
}

HWY_INLINE V AddRow(const Taps& x, const Taps& weights, V sum) {
  sum = hn::MulAdd(x.left, weights.left, sum);
  sum = hn::MulAdd(x.middle, weights.middle, sum);
  return hn::MulAdd(x.right, weights.right, sum);
}

// Stores whole vectors, so a row that is narrower than one overhangs into the next.
template <int kStride, bool kClamps>
HWY_NOINLINE void RollBand(Band band, const ConvAxis columns, const ConvOutput<float> output) {
  const D d;
  Taps weights[kTaps];
  OPSERVE_UNROLL
  for (int64_t row = 0; row < kTaps; ++row) {
    const float* const w = band.weights + row * kTaps;
    weights[row] = {hn::Set(d, w[0]), hn::Set(d, w[1]), hn::Set(d, w[2])};
  }
  const V bias = hn::Set(d, band.bias);
  const int64_t step_bytes = kLanes<D> * output.element_bytes();

  for (int64_t start = 0; start < columns.out; start += kLanes<D>) {
    // The last strip moves back to overlap the one before.
    const int64_t column = std::max<int64_t>(0, std::min(start, columns.out - kLanes<D>));
    const int64_t left = column * kStride - columns.pad;
    const V cells = hn::MulAdd(hn::Iota(d, 0), hn::Set(d, kStride), hn::Set(d, left));
    const V has_left = hn::VecFromMask(d, hn::Ge(cells, hn::Zero(d)));
    const V has_right = hn::VecFromMask(d, hn::Lt(cells, hn::Set(d, columns.in - 2)));

    int64_t row = band.top;
    const float* from = band.x + (row * columns.in + left);
    const auto next_row = [&]() HWY_ATTR {
      Taps taps{hn::Zero(d), hn::Zero(d), hn::Zero(d)};
      if (static_cast<uint64_t>(row) < static_cast<uint64_t>(band.x_rows)) [[likely]] {
        taps = LoadTaps<kStride>(from);
        taps.left = hn::And(taps.left, has_left);
        taps.right = hn::And(taps.right, has_right);
      }
      ++row;
      from += columns.in;
      return taps;
    };

    V sum = AddRow(next_row(), weights[0], bias);
    [[maybe_unused]] V next_sum = bias;
    if constexpr (kStride == 1) {
      const Taps x = next_row();
      sum = AddRow(x, weights[1], sum);
      next_sum = AddRow(x, weights[0], bias);
    }
    float* to = band.y + column;
    for (int64_t i = 0; i < band.y_rows; ++i, to += columns.out) {
      Prefetch<kStride * kStride * sizeof(V)>(band.next_x);
      Prefetch<sizeof(V)>(band.next_y);
      band.next_x += step_bytes * kStride * kStride;
      band.next_y += step_bytes;

      if constexpr (kStride == 2) sum = AddRow(next_row(), weights[1], sum);
      const Taps x = next_row();
      const V y = AddRow(x, weights[2], sum);
      hn::StoreU(kClamps ? output.Clamped(y) : y, d, to);
      if constexpr (kStride == 1) {
        sum = AddRow(x, weights[1], next_sum);
        next_sum = AddRow(x, weights[0], bias);
      } else {
        sum = AddRow(x, weights[0], bias);
      }
    }
  }
}

class Depthwise3x3 final : public Kernel {
 public:
  Depthwise3x3(const KernelRequest& request, const ConvGeometry& geometry, ThreadPool& pool)
      : Kernel(SpecFor(request, geometry, pool)),
        g_(geometry),
        dtype_(request.output.dtype),
        epilogue_(*EpilogueOf(request.primitive)),
        cut_(geometry),
        pool_(pool) {}

  absl::Status Run(const KernelArgs& args, Stream& /*stream*/) const override {
    const double cost = 3.0 * static_cast<double>(cut_.rows * CeilDiv(g_.width.out, kLanes<D>));
    pool_.ParallelFor(g_.batch * g_.groups * cut_.bands, cost,
                      [&](int64_t begin, int64_t end, int worker) {
                        auto* const scratch = reinterpret_cast<float*>(args.scratch);
                        RunBands(args, scratch + worker * cut_.scratch_cells, begin, end);
                      });
    return absl::OkStatus();
  }

 private:
  // A worker's scratch has room for a band's input between two margins, and then for its sums.
  struct Cut {
    explicit Cut(const ConvGeometry& g)
        : bands(CeilDiv(g.height.out,
                        std::max(kMinBandRows, kBandCells / (g.width.in * g.height.stride)))),
          rows(CeilDiv(g.height.out, bands)),
          sums_offset((rows * g.height.stride + kTaps) * g.width.in + 2 * kMargin),
          scratch_cells(RoundUp(sums_offset + rows * g.width.out + kMargin, Device::kAlignment)) {}

    int64_t bands, rows, sums_offset, scratch_cells;
  };

  static KernelSpec SpecFor(const KernelRequest& request, const ConvGeometry& geometry,
                            const ThreadPool& pool) {
    KernelSpec spec = KernelSpec::RowMajor("depthwise 3x3, rolling", request);
    spec.inputs[1].layout.dtype = DType::kFloat32;
    if (EpilogueOf(request.primitive)->bias) spec.inputs[2].layout.dtype = DType::kFloat32;
    spec.scratch_bytes = Cut(geometry).scratch_cells * pool.thread_count() * int64_t{sizeof(float)};
    return spec;
  }

  void RunBands(const KernelArgs& args, float* scratch, int64_t begin, int64_t end) const {
    const ConvOutput<float> output(dtype_, epilogue_, args);
    const auto* const bias = reinterpret_cast<const float*>(EpilogueArgs(epilogue_, args).bias);
    const int64_t x_size = g_.batch * g_.groups * g_.in_cells();
    const bool stores_in_place = output.is_plain() && g_.width.out >= kLanes<D>;
    const bool clamps = stores_in_place && epilogue_.activation != Activation::kNone;
    const auto roll = g_.width.stride == 1 ? (clamps ? RollBand<1, true> : RollBand<1, false>)
                                           : (clamps ? RollBand<2, true> : RollBand<2, false>);

    int64_t plane = begin / cut_.bands, channel = plane % g_.groups;
    int64_t first_row = begin % cut_.bands * cut_.rows;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t y_rows = std::min(cut_.rows, g_.height.out - first_row);
      const int64_t top = g_.height.origin(first_row), x_row = std::max<int64_t>(top, 0);
      const int64_t x_rows =
          std::min(g_.height.origin(first_row + y_rows - 1) + kTaps, g_.height.in) - x_row;
      const int64_t x_begin = (plane * g_.height.in + x_row) * g_.width.in;
      const int64_t x_end = x_begin + x_rows * g_.width.in;
      const int64_t y_begin = (plane * g_.height.out + first_row) * g_.width.out;
      const int64_t y_count = y_rows * g_.width.out;
      // Loads stray into other rows, where masks clear them, but must stay inside the tensor.
      const bool loads_in_place =
          dtype_ == DType::kFloat32 && x_begin >= g_.width.pad && x_end + kMargin <= x_size;

      roll({.x = loads_in_place ? args.input<float>(0) + x_begin
                                : CopyBand(args, x_begin, x_end - x_begin, scratch),
            .x_rows = x_rows,
            .top = top - x_row,
            .y = stores_in_place ? args.output_as<float>() + y_begin : scratch + cut_.sums_offset,
            .y_rows = y_rows,
            .weights = args.input<float>(1) + channel * kTaps * kTaps,
            .bias = bias != nullptr ? bias[channel] : 0,
            .next_x = args.inputs[0] + x_end * output.element_bytes(),
            .next_y = output.address(y_begin + y_count)},
           g_.width, output);
      if (!stores_in_place) output.WriteRun(scratch + cut_.sums_offset, y_count, y_begin);

      first_row += cut_.rows;
      if (first_row < g_.height.out) continue;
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
  ThreadPool& pool_;
};

std::unique_ptr<Kernel> MakeDepthwise3x3(const KernelRequest& request, const ConvGeometry& geometry,
                                         ThreadPool& pool) {
  return std::make_unique<Depthwise3x3>(request, geometry, pool);
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeDepthwise3x3);

bool SuitsDepthwise3x3(const ConvGeometry& geometry, DType dtype) {
  // In wider images, a band would not fit the cache.
  constexpr int64_t kMaxWidth = 640;
  // The middle tap is never in the padding, so it needs no mask.
  const auto suits = [&](const ConvAxis& axis) {
    return axis.taps == 3 && axis.dilation == 1 && axis.stride == geometry.width.stride &&
           axis.stride <= 2 && axis.pad <= 1 && axis.origin(axis.out - 1) + 1 < axis.in;
  };
  return dtype != DType::kFloat64 && geometry.in_channels == 1 && geometry.out_channels == 1 &&
         geometry.depth.is_pointwise() && geometry.depth.in == 1 && suits(geometry.height) &&
         suits(geometry.width) && geometry.width.in <= kMaxWidth;
}

std::unique_ptr<Kernel> PrepareDepthwise3x3(const KernelRequest& request,
                                            const ConvGeometry& geometry, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeDepthwise3x3)(request, geometry, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
