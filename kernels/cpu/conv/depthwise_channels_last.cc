#include "kernels/cpu/conv/depthwise_channels_last.h"

#include <algorithm>

#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/depthwise_channels_last.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/matmul/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

// A tile is one vector of channels, of this many outputs along a row. With a row of weights, it
// fits 16 registers, and it divides the widths that an image of 224 is halved to.
constexpr int kTilePixels = 7;
// The rows that a block's tiles share stay in L1.
constexpr int64_t kBlockChannels = 128, kBlockRows = 14;

// One tile wide.
struct Block {
  int64_t image, column;
  int64_t first_row, end_row, first_channel, end_channel;
};

// Adds a row of the window. `left` is the input column under the tile's first tap.
template <int kTaps, int kStride>
HWY_INLINE void AddTapRow(const float* x, const float* weights, int64_t channels, int64_t left,
                          int64_t width, FloatVector (&sums)[kTilePixels][1]) {
  const Floats d;
  FloatVector w[kTaps];
  OPSERVE_UNROLL
  for (int tap = 0; tap < kTaps; ++tap) w[tap] = hn::LoadU(d, weights + tap * channels);
  OPSERVE_UNROLL
  for (int pixel = 0; pixel < (kTilePixels - 1) * kStride + kTaps; ++pixel, x += channels) {
    // Padding is narrower than the window.
    if (pixel < kTaps - 1 && left + pixel < 0) continue;
    if (pixel > (kTilePixels - 1) * kStride && left + pixel >= width) break;
    const FloatVector value = hn::LoadU(d, x);
    OPSERVE_UNROLL
    for (int tap = pixel % kStride; tap < kTaps; tap += kStride) {
      const int out = (pixel - tap) / kStride;
      if (out >= 0 && out < kTilePixels) sums[out][0] = hn::MulAdd(value, w[tap], sums[out][0]);
    }
  }
}

template <int kTaps, int kStride>
HWY_NOINLINE HWY_FLATTEN void RunBlock(const ConvGeometry& g, const KernelArgs& args,
                                       const Block block, const GemmOutput output) {
  const ConvAxis rows = g.height;
  const int64_t channels = g.groups, width = g.width.in, left = g.width.origin(block.column);
  const float* const x = args.input<float>(0) + (block.image * g.in_pixels() + left) * channels;
  const float* const weights = args.input<float>(1);

  for (int64_t row = block.first_row; row < block.end_row; ++row) {
    const int64_t top = rows.origin(row);
    const int64_t first_tap = std::max<int64_t>(-top, 0),
                  end_tap = std::min(rows.taps, rows.in - top);
    const int64_t place = ((block.image * rows.out + row) * g.width.out + block.column) * channels;
    for (int64_t next = block.first_channel; next < block.end_channel; next += kFloatLanes) {
      const int64_t channel = std::min(next, block.end_channel - kFloatLanes);
      FloatVector sums[kTilePixels][1];
      OPSERVE_UNROLL
      for (auto& sum : sums) sum[0] = hn::Zero(Floats());
      for (int64_t tap = first_tap; tap < end_tap; ++tap) {
        AddTapRow<kTaps, kStride>(x + (top + tap) * width * channels + channel,
                                  weights + tap * kTaps * channels + channel, channels, left, width,
                                  sums);
      }
      output.Write(
          sums, [](int) { return kFloatLanes; }, [&](int) { return channel; },
          [&](int pixel, int) { return place + pixel * channels + channel; });
    }
  }
}

// Part `index` of `count` nearly equal ones starts here, on a multiple of `step`.
int64_t PartStart(int64_t total, int64_t index, int64_t count, int64_t step) {
  return index == count ? total : total * index / count / step * step;
}

KernelOr MakeChannelsLastDepthwise(const KernelRequest& request, const ConvGeometry& g,
                                   ThreadPool& pool) {
  if (g.groups < kFloatLanes || g.width.out < kTilePixels) {
    return Decline("the image does not fill a tile");
  }
  const auto run_block = g.width.taps == 3
                             ? (g.width.stride == 1 ? RunBlock<3, 1> : RunBlock<3, 2>)
                             : (g.width.stride == 1 ? RunBlock<5, 1> : RunBlock<5, 2>);
  KernelSpec spec =
      ChannelsLastSpec(fmt::format("channels-last depthwise {}x{}", g.height.taps, g.width.taps),
                       request, DType::kFloat32);
  Layout& weights = spec.inputs[1].layout;
  weights = Layout::InOrder(weights, {1, 2, 3, 0});

  const int64_t bands = CeilDiv(g.height.out, kBlockRows),
                parts = CeilDiv(g.groups, kBlockChannels);
  const int64_t tasks = g.batch * bands * parts;
  const double cost =
      0.3 / kFloatLanes * g.multiplies_per_image() / static_cast<double>(bands * parts);
  const auto run_task = [=, epilogue = *EpilogueOf(request.primitive)](const KernelArgs& args,
                                                                       int64_t task) {
    const int64_t part = task % parts, band = task / parts % bands;
    Block block{.image = task / parts / bands,
                .first_row = PartStart(g.height.out, band, bands, 1),
                .end_row = PartStart(g.height.out, band + 1, bands, 1),
                .first_channel = PartStart(g.groups, part, parts, 16),
                .end_channel = PartStart(g.groups, part + 1, parts, 16)};
    const GemmOutput output(epilogue, args);
    // The last tile of a row, like the last vector of a block, moves back over the one before.
    for (int64_t column = 0; column < g.width.out; column += kTilePixels) {
      block.column = std::min(column, g.width.out - kTilePixels);
      run_block(g, args, block, output);
    }
  };
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    pool.ParallelFor(tasks, cost, [&](int64_t begin, int64_t end, int) {
      for (int64_t task = begin; task < end; ++task) run_task(args, task);
    });
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeChannelsLastDepthwise);

KernelOr PrepareChannelsLastDepthwiseConv(const KernelRequest& request,
                                          const ConvGeometry& geometry, ThreadPool& pool) {
  const ConvAxis& columns = geometry.width;
  const bool holds_input =
      columns.pad < columns.taps && columns.origin(columns.out - 1) < columns.in;
  const bool suits = request.output.rank() == 4 && request.output.dtype != DType::kFloat64 &&
                     geometry.is_depthwise() && geometry.out_channels == 1 &&
                     (columns.taps == 3 || columns.taps == 5) && columns.stride <= 2 &&
                     columns.dilation == 1 && geometry.height.dilation == 1 && holds_input;
  if (!suits) return Decline("it is no depthwise window that is 3 or 5 wide");
  return HWY_DYNAMIC_DISPATCH(MakeChannelsLastDepthwise)(request, geometry, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
