#include "kernels/cpu/pool/pool.h"

#include <algorithm>

namespace opserve::cpu {
namespace {

// Sliding pays for every tap, padding included, so a wider window takes the clipped spans instead.
constexpr int64_t kMaxSlidingWindow = 64;
constexpr int64_t kLineBytes = 4 << 10;
constexpr int64_t kMaxLines = 8;
constexpr int64_t kMaxSheetSize = 32 << 10;

// `axis` counts among the spatial axes.
PoolAxis AxisOf(const prim::Pool& pool, const KernelRequest& request, int axis) {
  const Window& window = pool.window;
  PoolAxis result{.input_size = request.inputs[0].dim(2 + axis),
                  .output_size = request.output.dim(2 + axis),
                  .window = window.size[axis],
                  .stride = window.stride[axis],
                  .pad_before = window.pad_before[axis],
                  .counted_end = request.inputs[0].dim(2 + axis)};
  if (pool.pooling == prim::Pooling::kAverageWithPadding) {
    result.counted_begin -= window.pad_before[axis];
    result.counted_end += window.pad_after[axis];
  } else if (pool.pooling == prim::Pooling::kSumOverDivisor) {
    result.fixed_divisor = axis == 0 ? pool.divisor : 1;
  }
  return result;
}

// The longest span of an axis.
double PixelsOf(const PoolAxis& axis) {
  return static_cast<double>(std::min(axis.window, axis.input_size));
}

}  // namespace

PoolPlan PoolPlanOf(const KernelRequest& request) {
  const auto& pool = std::get<prim::Pool>(request.primitive);
  const Layout& x = request.inputs[0];
  const int last = pool.window.rank() - 1;
  PoolPlan plan{
      .dtype = x.dtype,
      .is_max = pool.pooling == prim::Pooling::kMax,
      .batch = x.dim(0),
      .channels = x.dim(1),
      .depth = last == 2 ? AxisOf(pool, request, 0) : PoolAxis{},
      .height = AxisOf(pool, request, last - 1),
      .width = AxisOf(pool, request, last),
  };
  const PoolAxis& width = plan.width;
  plan.slides = width.stride <= 2 && width.window <= kMaxSlidingWindow &&
                (width.output_size > 1 || width.window <= 3);
  plan.line_padding = plan.slides ? width.pad_before : 0;
  const int64_t reach = plan.slides ? width.output_size * width.stride + width.window : 0;
  plan.line_pitch =
      RoundUp(std::max(plan.line_padding + width.input_size, reach) + PoolPlan::kSlack, 16);
  plan.line_count = std::clamp<int64_t>(
      kLineBytes / (plan.line_pitch * ByteSize(AccumulatorOf(x.dtype))), 1, kMaxLines);
  const int64_t plane = plan.height.input_size * width.input_size;
  const bool rows_overlap = plan.height.window > plan.height.stride;
  if (plan.depth.window > 1 && rows_overlap && plane >= PoolPlan::kSlack &&
      plane <= kMaxSheetSize) {
    plan.sheet_size = plane;
  }
  return plan;
}

KernelOr PreparePool(const KernelRequest& request, ThreadPool& pool) {
  const Layout& x = request.inputs[0];
  const PoolPlan plan = PoolPlanOf(request);
  const bool channels_last = plan.channels > 1 && x.BroadcastStrides()[1] == 1;
  const PoolLoop loop = PoolLoopFor(plan, channels_last);

  KernelSpec spec = KernelSpec::RowMajor("row-major pool", request);
  int64_t items = plan.batch * plan.depth.output_size * plan.height.output_size;
  double loads = PixelsOf(plan.depth) * PixelsOf(plan.height);
  int64_t worker_bytes = 0;
  if (channels_last) {
    spec = {
        "channels-last pool", {{Layout::ChannelsLast(x)}}, Layout::ChannelsLast(request.output)};
    items *= plan.width.output_size;
    loads *= PixelsOf(plan.width) * static_cast<double>(plan.channels);
  } else {
    items *= plan.channels;
    loads = (loads + 1) * static_cast<double>(plan.width.input_size);
    worker_bytes = RoundUp(plan.scratch_elements() * ByteSize(AccumulatorOf(x.dtype)), 64);
    spec.scratch_bytes = pool.thread_count() * worker_bytes;
  }
  const double cost = 10 + 0.08 * loads;
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    pool.ParallelFor(items, cost, [&](int64_t begin, int64_t end, int worker) {
      loop(plan, args.inputs[0], args.output, begin, end, args.scratch + worker * worker_bytes);
    });
    return absl::OkStatus();
  });
}

}  // namespace opserve::cpu
