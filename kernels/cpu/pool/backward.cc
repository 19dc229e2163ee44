// The tensors are channels-last. A task takes a few channels of one image, and adds each window's
// gradient to the pixels under it. So no two tasks write one element.
#include "kernels/cpu/pool/backward.h"

#include <algorithm>

#include "kernels/backend/yield_point.h"
#include "kernels/cpu/pool/pool.h"
#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool/backward.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
constexpr int64_t kTaskChannels = 64;

// Of one image, from the task's first channel on. `x` is null for an average.
struct Images {
  const float *dy, *x;
  float* dx;
};

// Calls `visit` with the number of each pixel of a window, in row-major order.
template <typename Visitor>
HWY_INLINE void ForEachPixel(const PoolPlan& plan, const PoolSpan (&window)[3], Visitor visit) {
  const auto& [planes, rows, columns] = window;
  for (int64_t plane = planes.begin; plane < planes.begin + planes.size; ++plane) {
    for (int64_t row = rows.begin; row < rows.begin + rows.size; ++row) {
      const int64_t line = (plane * plan.height.input_size + row) * plan.width.input_size;
      for (int64_t i = 0; i < columns.size; ++i) visit(line + columns.begin + i);
    }
  }
}

// One window, for `lanes` channels from `channel` on.
template <bool kIsWhole>
HWY_INLINE void AddWindow(const PoolPlan& plan, const Images& images, const PoolSpan (&window)[3],
                          float divisor, int64_t channel, int64_t lanes) {
  const Floats d;
  const Ints di;
  const int64_t pitch = plan.channels;
  const auto load = [&](const float* from) HWY_ATTR {
    return kIsWhole ? hn::LoadU(d, from + channel) : hn::LoadN(d, from + channel, lanes);
  };
  const auto add = [&](int64_t pixel, hn::Vec<Floats> value) HWY_ATTR {
    float* const to = images.dx + pixel * pitch;
    const auto sum = hn::Add(load(to), value);
    kIsWhole ? hn::StoreU(sum, d, to + channel) : hn::StoreN(sum, d, to + channel, lanes);
  };
  const auto dy = load(images.dy);
  if (!plan.is_max) {
    const auto share = hn::Div(dy, hn::Set(d, divisor));
    return ForEachPixel(plan, window, [&](int64_t pixel) HWY_ATTR { add(pixel, share); });
  }
  auto best = hn::Neg(hn::Inf(d));
  auto winner = hn::Zero(di), tap = hn::Zero(di);
  ForEachPixel(plan, window, [&](int64_t pixel) HWY_ATTR {
    const auto value = load(images.x + pixel * pitch);
    const auto stays = hn::Or(hn::Le(value, best), hn::IsNaN(best));
    best = hn::IfThenElse(stays, best, value);
    winner = hn::IfThenElse(hn::RebindMask(di, stays), winner, tap);
    tap = hn::Add(tap, hn::Set(di, 1));
  });
  ForEachPixel(plan, window, [&](int64_t pixel) HWY_ATTR {
    add(pixel, hn::IfThenElseZero(hn::RebindMask(d, hn::Eq(winner, hn::Zero(di))), dy));
    winner = hn::Sub(winner, hn::Set(di, 1));
  });
}

HWY_NOINLINE HWY_FLATTEN void RunTask(const PoolPlan plan, Images images, int64_t channels) {
  const int64_t line_pixels = plan.width.input_size;
  int64_t cleared = 0;
  // Each line is cleared just before its first window, while it can stay in the cache.
  const auto clear_until = [&](int64_t pixel) {
    for (; cleared < pixel; ++cleared)
      std::fill_n(images.dx + cleared * plan.channels, channels, 0.0f);
  };
  for (int64_t plane = 0; plane < plan.depth.output_size; ++plane) {
    for (int64_t row = 0; row < plan.height.output_size; ++row) {
      PoolSpan window[3] = {plan.depth.SpanOf(plane), plan.height.SpanOf(row)};
      const int64_t last_plane = window[0].begin + window[0].size - 1;
      clear_until((last_plane * plan.height.input_size + window[1].begin + window[1].size) *
                  line_pixels);
      const double lines =
          static_cast<double>(window[0].divisor) * static_cast<double>(window[1].divisor);
      for (int64_t column = 0; column < plan.width.output_size; ++column) {
        window[2] = plan.width.SpanOf(column);
        const auto divisor = static_cast<float>(lines * static_cast<double>(window[2].divisor));
        int64_t channel = 0;
        for (; channel + kLanes<Floats> <= channels; channel += kLanes<Floats>) {
          AddWindow<true>(plan, images, window, divisor, channel, kLanes<Floats>);
        }
        if (channel < channels) {
          AddWindow<false>(plan, images, window, divisor, channel, channels - channel);
        }
        images.dy += plan.channels;
      }
      if (row % 64 == 63 && !Yield()) return;
    }
    if (plane % 8 == 7 && !Yield()) return;
  }
  clear_until(plan.depth.input_size * plan.height.input_size * line_pixels);
}

std::unique_ptr<Kernel> MakePoolBackward(const PoolPlan& plan, KernelSpec spec, ThreadPool& pool) {
  const int64_t dy_size = spec.inputs[0].layout.element_count() / plan.batch;
  const int64_t x_size = spec.output.element_count() / plan.batch;
  const int64_t strips = CeilDiv(plan.channels, kTaskChannels);
  const double cost = 100 + static_cast<double>(x_size + 2 * dy_size) / static_cast<double>(strips);
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    pool.ParallelFor(plan.batch * strips, cost, [&](int64_t begin, int64_t end, int) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t image = task / strips, first = task % strips * kTaskChannels;
        const Images images{args.input<float>(0) + image * dy_size + first,
                            plan.is_max ? args.input<float>(1) + image * x_size + first : nullptr,
                            args.output_as<float>() + image * x_size + first};
        RunTask(plan, images, std::min(kTaskChannels, plan.channels - first));
      }
    });
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakePoolBackward);

KernelOr PreparePoolBackward(const composites::Backward& backward, const KernelRequest& request,
                             ThreadPool& pool) {
  if (request.output.dtype == DType::kFloat64 || Product(backward.input_sizes) > INT32_MAX) {
    return Decline("the kernel computes in float32, and counts a window's pixels in 32 bits");
  }
  const auto wanted = [](const Layout& layout) {
    return Layout::ChannelsLast(layout.WithDType(DType::kFloat32));
  };
  KernelSpec spec{.name = "channels-last pool", .output = wanted(request.output)};
  for (const Layout& input : request.inputs) spec.inputs.push_back({wanted(input)});
  return HWY_DYNAMIC_DISPATCH(MakePoolBackward)(PoolPlanOf(ForwardOf(backward, request)),
                                                std::move(spec), pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
