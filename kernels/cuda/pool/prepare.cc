#include "kernels/cuda/pool/prepare.h"

#include <algorithm>

#include "kernels/cuda/device.h"
#include "kernels/cuda/error.h"
#include "kernels/cuda/pool/kernels.h"

namespace opserve::cuda {
namespace {

constexpr int64_t kInputAlignment = 16;

PoolArgs::Result ResultOf(prim::Pooling pooling) {
  switch (pooling) {
    case prim::Pooling::kMax: return PoolArgs::Result::kMax;
    case prim::Pooling::kAverage: return PoolArgs::Result::kMeanOfInput;
    case prim::Pooling::kAverageWithPadding: return PoolArgs::Result::kMeanOfPadded;
    case prim::Pooling::kSumOverDivisor: break;
  }
  return PoolArgs::Result::kSumOverDivisor;
}

// Two transposes would cost more than the pool, so it keeps the layout that it is offered.
bool IsChannelsLast(const KernelRequest& request) {
  const Layout& x = request.inputs[0];
  return x.shape[1] > 1 && x.AxisOrder().back() == 1;
}

PoolArgs Describe(const prim::Pool& pool, const KernelRequest& request) {
  const bool channels_last = IsChannelsLast(request);
  const Dims &in = request.inputs[0].shape, &out = request.output.shape;
  const Window& window = pool.window;
  const auto axis = [&](int i) {
    return i < 0 ? PoolArgs::Axis{}
                 : PoolArgs::Axis{Divisor(out[i + 2]),  static_cast<uint32_t>(in[i + 2]),
                                  window.size[i],       window.stride[i],
                                  window.pad_before[i], window.pad_after[i]};
  };
  return {.dtype = request.output.dtype,
          .result = ResultOf(pool.pooling),
          .divisor = pool.divisor,
          .planes = static_cast<uint32_t>(channels_last ? in[0] : in[0] * in[1]),
          .channels = static_cast<uint32_t>(channels_last ? in[1] : 1),
          .depth = axis(window.rank() - 3),
          .height = axis(window.rank() - 2),
          .width = axis(window.rank() - 1)};
}

KernelOr MakePoolKernel(std::string name, const KernelRequest& request, const PoolArgs& prepared,
                        decltype(&LaunchPool) launch) {
  const auto layout_of = IsChannelsLast(request) ? Layout::ChannelsLast : Layout::RowMajor;
  return MakeCudaKernel({.name = std::move(name),
                         .inputs = {{layout_of(request.inputs[0]), kInputAlignment}},
                         .output = layout_of(request.output)},
                        [prepared, launch](const KernelArgs& args, CudaStream& stream) {
                          return ToStatus(
                              launch(prepared, args.inputs[0], args.output, stream.handle()),
                              "launching pool");
                        });
}

}  // namespace

std::optional<prim::Reduce> AsReduction(const prim::Pool& pool, const KernelRequest& request) {
  if (pool.pooling == prim::Pooling::kSumOverDivisor) return std::nullopt;
  const Layout& x = request.inputs[0];
  prim::Reduce reduce{.reduction = pool.pooling == prim::Pooling::kMax ? prim::Reduction::kMax
                                                                       : prim::Reduction::kMean,
                      .domain = x.shape,
                      .producer = Program::Copy(x.dtype, x.dtype)};
  for (int i = 0; i < pool.window.rank(); ++i) {
    if (pool.window.size[i] != x.shape[i + 2] || pool.window.pad_before[i] != 0 ||
        request.output.shape[i + 2] != 1) {
      return std::nullopt;
    }
    reduce.axes.push_back(i + 2);
  }
  return reduce;
}

KernelOr PrepareHalvingPool(const prim::Pool& pool, const KernelRequest& request) {
  const PoolArgs prepared = Describe(pool, request);
  if (!IsHalvingMaxPool(prepared)) return Error(Reason::kUnsupported, "it is no halving max pool");
  return MakePoolKernel("halving max pool", request, prepared, LaunchHalvingMaxPool);
}

KernelOr PreparePool(const prim::Pool& pool, const KernelRequest& request) {
  return MakePoolKernel(IsChannelsLast(request) ? "pool channels-last" : "pool planes", request,
                        Describe(pool, request), LaunchPool);
}

KernelOr PreparePoolBackward(const composites::Backward& backward, const KernelRequest& request) {
  constexpr int64_t kMaxSearchedPixels = 64;
  const bool is_max = backward.pooling == prim::Pooling::kMax;
  const Window& window = backward.window;
  int64_t pixels = 1;
  for (int i = 0; i < window.rank(); ++i) {
    if (std::max(window.size[i], window.stride[i]) > INT32_MAX) {
      return Error(Reason::kUnsupported, "the kernel keeps positions in 32 bits");
    }
    pixels *= std::min(window.size[i], backward.input_sizes[i]);
  }
  if (is_max && pixels > kMaxSearchedPixels) {
    return Error(Reason::kUnsupported, "a window has over {} pixels", kMaxSearchedPixels);
  }
  KernelRequest forward = ForwardOf(backward, request);
  if (is_max) forward.inputs[0] = request.inputs[1];
  const bool channels_last = IsChannelsLast(forward);
  const auto layout_of = channels_last ? Layout::ChannelsLast : Layout::RowMajor;
  KernelSpec spec{.name = channels_last ? "pool channels-last" : "pool planes",
                  .output = layout_of(request.output)};
  for (const Layout& input : request.inputs) spec.inputs.push_back({layout_of(input)});
  return MakeCudaKernel(
      std::move(spec), [prepared = Describe(std::get<prim::Pool>(forward.primitive), forward)](
                           const KernelArgs& args, CudaStream& stream) {
        return ToStatus(LaunchPoolBackward(prepared, args.inputs.front(), args.inputs.back(),
                                           args.output, stream.handle()),
                        "launching a pool's gradient");
      });
}

}  // namespace opserve::cuda
