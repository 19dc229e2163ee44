// A thread takes a strip of outputs down one column, so that it loads each pixel of a column of the
// input once, and all those loads are in flight together. The cache serves the overlap between
// neighbouring columns.
#include "kernels/cuda/conv/kernels.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/matmul/finish.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 128;
// Without this, ptxas spills a few registers to fit more blocks.
constexpr int kMinBlocks = 4;
constexpr int kAny = 0;

// `kTaps` and `kStride` are those down the rows, with no dilation.
template <int kChannelsEach, int kTapsDown, int kStrideDown>
struct Strip {
  static constexpr int kChannels = kChannelsEach, kTaps = kTapsDown, kStride = kStrideDown;
  static constexpr bool kIsSpecial = kTaps != kAny && kStride != kAny;
  static constexpr int kRows = kChannels == 1 && kIsSpecial ? 8 : 4;
};

// How a thread's index splits, from the fastest part on.
struct ThreadOrder {
  bool channels_first;
  Divisor columns, strips, channel_runs;
  Divisor filters_per_channel;
  uint32_t count;
};

template <int kChannels, typename T>
__device__ void LoadOrZero(const T* base, int position, int stride, bool inside,
                           float (&values)[kChannels]) {
  Vector<T, kChannels> vector{};
  if (inside) vector = LoadVector<kChannels>(base + position * stride);
#pragma unroll
  for (int c = 0; c < kChannels; ++c) values[c] = Widen(vector[c]);
}

template <int kChannels>
__device__ void AddProducts(const float (&pixel)[kChannels], const float (&tap)[kChannels],
                            float (&sums)[kChannels]) {
#pragma unroll
  for (int c = 0; c < kChannels; ++c) sums[c] += pixel[c] * tap[c];
}

// Adds what one column of taps gives to a strip that starts at output row `top`.
template <typename S, typename T>
__device__ void AddColumn(const ConvProblem& p, const T* x, const T* weight, int top,
                          bool has_column, float (&sums)[S::kRows][S::kChannels]) {
  if constexpr (!S::kIsSpecial) {
    for (int kh = 0; kh < p.height.taps; ++kh) {
      float tap[S::kChannels], pixel[S::kChannels];
      LoadOrZero(weight, kh, p.weight.h, true, tap);
#pragma unroll
      for (int row = 0; row < S::kRows; ++row) {
        const int h = p.height.PixelAt(top + row, kh);
        LoadOrZero(x, h, p.x.h, has_column && p.height.Holds(h), pixel);
        AddProducts(pixel, tap, sums[row]);
      }
    }
  } else {
    constexpr int kSpan = (S::kRows - 1) * S::kStride + S::kTaps;
    const int first = p.height.PixelAt(top, 0);
    float pixels[kSpan][S::kChannels];
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      LoadOrZero(x, first + i, p.x.h, has_column && p.height.Holds(first + i), pixels[i]);
    }
#pragma unroll
    for (int kh = 0; kh < S::kTaps; ++kh) {
      float tap[S::kChannels];
      LoadOrZero(weight, kh, p.weight.h, true, tap);
#pragma unroll
      for (int row = 0; row < S::kRows; ++row) {
        AddProducts(pixels[row * S::kStride + kh], tap, sums[row]);
      }
    }
  }
}

template <typename T, typename S>
__global__ void __launch_bounds__(kThreads, kMinBlocks)
    DepthwiseKernel(const ConvProblem p, const ThreadOrder order, const T* x, const T* weight,
                    const EpilogueArgs epilogue, T* y) {
  uint32_t rest = blockIdx.x * kThreads + threadIdx.x;
  if (rest >= order.count) return;
  const auto take = [&rest](const Divisor& size) {
    const QuotientAndRemainder parts = size.Divide(rest);
    rest = parts.quotient;
    return static_cast<int>(parts.remainder);
  };
  int filter = order.channels_first ? take(order.channel_runs) * S::kChannels : 0;
  const int column = take(order.columns), top = take(order.strips) * S::kRows;
  if (!order.channels_first) filter = take(order.channel_runs);
  const int image = rest;
  x += image * p.x.n + order.filters_per_channel.Divide(filter).quotient * p.x.c;
  weight += filter * p.weight.n;

  float bias[S::kChannels], sums[S::kRows][S::kChannels] = {};
  LoadOrZero(static_cast<const T*>(epilogue.bias), filter, 1, epilogue.bias != nullptr, bias);
#pragma unroll 1
  for (int kw = 0; kw < p.width.taps; ++kw) {
    const int w = p.width.PixelAt(column, kw);
    const bool inside = p.width.Holds(w);  // Padding is multiplied too: a weight may be infinite.
    AddColumn<S>(p, inside ? x + w * p.x.w : x, weight + kw * p.weight.w, top, inside, sums);
  }

  // Every load comes before the first store, which the compiler could not move it past.
  const int first = image * p.y.n + filter * p.y.c + top * p.y.h + column * p.y.w;
  const int rows = p.height.out - top;
#pragma unroll
  for (int row = 0; row < S::kRows; ++row) {
#pragma unroll
    for (int c = 0; c < S::kChannels; ++c) sums[row][c] += bias[c];
    if (row < rows) AddResidual<T>(epilogue, first + row * p.y.h, sums[row]);
  }
#pragma unroll
  for (int row = 0; row < S::kRows; ++row) {
    if (row < rows) StoreVector(y + (first + row * p.y.h), Activate<T>(epilogue, sums[row]));
  }
}

template <typename T, typename S>
cudaError_t LaunchStrips(const ConvProblem& p, DepthwiseOrder order, const ConvArgs& args,
                         cudaStream_t stream) {
  const int64_t strips = BlocksFor(p.height.out, S::kRows), runs = p.filters / S::kChannels;
  const int64_t count = p.batch * runs * strips * p.width.out;
  const ThreadOrder threads{order != DepthwiseOrder::kColumns,
                            Divisor(p.width.out),
                            Divisor(strips),
                            Divisor(runs),
                            Divisor(p.filters / p.channels),
                            static_cast<uint32_t>(count)};
  return Launch(DepthwiseKernel<T, S>, {{BlocksFor(count, kThreads)}, {kThreads}, 0, stream}, p,
                threads, static_cast<const T*>(args.x), static_cast<const T*>(args.weight),
                args.epilogue, static_cast<T*>(args.y));
}

template <typename T, int kChannels>
auto LauncherFor(const ConvAxis& down) {
  const auto is = [&](int taps, int stride) {
    return down.taps == taps && down.stride == stride && down.dilation == 1;
  };
  if (is(3, 1)) return LaunchStrips<T, Strip<kChannels, 3, 1>>;
  if (is(3, 2)) return LaunchStrips<T, Strip<kChannels, 3, 2>>;
  if (is(5, 1)) return LaunchStrips<T, Strip<kChannels, 5, 1>>;
  return LaunchStrips<T, Strip<kChannels, kAny, kAny>>;
}

}  // namespace

cudaError_t LaunchDepthwise(const ConvProblem& problem, DepthwiseOrder order, const ConvArgs& args,
                            cudaStream_t stream) {
  return VisitFloat(problem.dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_same_v<T, double>) {
      return cudaErrorInvalidValue;
    } else {
      const auto launch = order == DepthwiseOrder::kChannelRuns
                              ? LauncherFor<T, kChannelRun>(problem.height)
                              : LauncherFor<T, 1>(problem.height);
      return launch(problem, order, args, stream);
    }
  });
}

}  // namespace opserve::cuda
