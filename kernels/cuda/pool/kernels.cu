#include "kernels/cuda/elements.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/pool/kernels.h"

namespace opserve::cuda {
namespace {

using Result = PoolArgs::Result;

constexpr int kThreads = 256;
constexpr int kMinBlocks = 4;  // Without this bound, ptxas spills to fit more blocks.

// fmax would drop a NaN.
template <typename Real>
__device__ __forceinline__ Real MaxOrNan(Real a, Real b) {
  return a > b || a != a ? a : b;
}

// One axis of a window.
struct Pixels {
  uint32_t begin, end;  // Those inside the input: at least one.
  int64_t padded_count;
};

__device__ Pixels PixelsOf(const PoolArgs::Axis& axis, uint32_t output) {
  const int64_t begin = output * axis.stride - axis.before, end = begin + axis.window;
  const int64_t size = axis.input_size;
  return {static_cast<uint32_t>(begin < 0 ? 0 : begin),
          static_cast<uint32_t>(end < size ? end : size),
          (end < size + axis.after ? end : size + axis.after) - begin};
}

template <typename Real>
__device__ Real DivisorOf(const PoolArgs& args, Pixels d, Pixels h, Pixels w) {
  if (args.result == Result::kSumOverDivisor) return args.divisor;
  if (args.result == Result::kMeanOfPadded) {
    return static_cast<Real>(d.padded_count) * h.padded_count * w.padded_count;
  }
  return (d.end - d.begin) * (h.end - h.begin) * (w.end - w.begin);
}

// A thread makes kSize channels of one output pixel. There are `vectors` such threads per pixel.
template <typename T, int kSize, bool kIsMax>
__global__ void __launch_bounds__(kThreads, kMinBlocks)
    PoolKernel(const __grid_constant__ PoolArgs args, Divisor vectors, uint32_t threads,
               const T* __restrict__ input, T* __restrict__ output) {
  using Real = Accumulator<T>;
  const uint32_t thread = blockIdx.x * kThreads + threadIdx.x;
  if (thread >= threads) return;
  const auto [pixel, vector] = vectors.Divide(thread);
  const auto [row, x] = args.width.output_size.Divide(pixel);
  const auto [image, y] = args.height.output_size.Divide(row);
  const auto [plane, z] = args.depth.output_size.Divide(image);
  const Pixels d = PixelsOf(args.depth, z), h = PixelsOf(args.height, y),
               w = PixelsOf(args.width, x);

  Vector<Real, kSize> total;
#pragma unroll
  for (int i = 0; i < kSize; ++i) total[i] = kIsMax ? -INFINITY : 0;
  for (uint32_t k = d.begin; k < d.end; ++k) {
    for (uint32_t j = h.begin; j < h.end; ++j) {
      const uint32_t line = (plane * args.depth.input_size + k) * args.height.input_size + j;
      const T* pixels = input + (line * args.width.input_size * args.channels + vector * kSize);
#pragma unroll 4
      for (uint32_t column = w.begin; column < w.end; ++column) {
        const Vector<T, kSize> values = LoadVector<kSize>(pixels + column * args.channels);
#pragma unroll
        for (int i = 0; i < kSize; ++i) {
          total[i] = kIsMax ? MaxOrNan(total[i], Widen(values[i])) : total[i] + Widen(values[i]);
        }
      }
    }
  }
  const Real divisor = kIsMax ? 1 : DivisorOf<Real>(args, d, h, w);
  StoreVector(output + thread * kSize,
              Transform(total, [&](Real value) { return Narrow<T>(value / divisor); }));
}

// A thread loads one vector from each of the window's rows, and makes half a vector of outputs. A
// 3-wide window needs one pixel more, which a neighbour's load has brought to the cache. Pixels in
// the padding are replaced by the nearest one of the window, which changes no maximum.
template <typename T, int kWindow>
__global__ void __launch_bounds__(kThreads)
    HalvingMaxPoolKernel(const __grid_constant__ PoolArgs args, Divisor vectors, uint32_t threads,
                         const T* __restrict__ input, T* __restrict__ output) {
  using Real = Accumulator<T>;
  constexpr int kSize = kVectorSize<T>, kOutputs = kSize / 2;
  const uint32_t thread = blockIdx.x * kThreads + threadIdx.x;
  if (thread >= threads) return;
  const auto [row, vector] = vectors.Divide(thread);
  const auto [plane, y] = args.height.output_size.Divide(row);
  const Pixels h = PixelsOf(args.height, y);
  const uint32_t width = args.width.input_size, left = vector * kSize;
  const bool reaches_left = args.width.before != 0;
  const uint32_t outside =
      reaches_left ? (left > 0 ? left - 1 : 0) : (left + kSize < width ? left + kSize : width - 1);

  Vector<Real, kSize> columns;
  Real extra = -INFINITY;
#pragma unroll
  for (int j = 0; j < kWindow; ++j) {
    const uint32_t line = h.begin + j < h.end ? h.begin + j : h.end - 1;
    const T* pixels = input + (plane * args.height.input_size + line) * width;
    const Vector<T, kSize> values = LoadVector<kSize>(pixels + left);
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      columns[i] = j == 0 ? Widen(values[i]) : MaxOrNan(columns[i], Widen(values[i]));
    }
    if constexpr (kWindow == 3) extra = MaxOrNan(extra, Widen(pixels[outside]));
  }

  Vector<T, kOutputs> results;
#pragma unroll
  for (int i = 0; i < kOutputs; ++i) {
    Real most = MaxOrNan(columns[2 * i], columns[2 * i + 1]);
    if constexpr (kWindow == 3) {
      const Real before = i > 0 ? columns[2 * i - 1] : extra;
      const Real after = i + 1 < kOutputs ? columns[2 * i + 2] : extra;
      most = MaxOrNan(most, reaches_left ? before : after);
    }
    results[i] = Narrow<T>(most);
  }
  const uint32_t output_width = args.width.output_size.value(), x = vector * kOutputs;
  T* target = output + (row * output_width + x);
  if (output_width == width / 2) {
    StoreVector(target, results);
    return;
  }
#pragma unroll
  for (int i = 0; i < kOutputs; ++i) {
    if (x + i < output_width) target[i] = results[i];
  }
}

// The windows of one axis that hold a pixel.
struct Windows {
  uint32_t begin, end;
};

__device__ Windows WindowsOf(const PoolArgs::Axis& axis, uint32_t pixel) {
  // Strides and paddings are below 2^31, and 32-bit division is several times faster.
  const uint32_t padded = pixel + static_cast<uint32_t>(axis.before);
  const auto stride = static_cast<uint32_t>(axis.stride),
             window = static_cast<uint32_t>(axis.window);
  const uint32_t end = padded / stride + 1, outputs = axis.output_size.value();
  return {padded < window ? 0 : (padded - window) / stride + 1, end < outputs ? end : outputs};
}

// Whether element `own` is the first maximum, or the first NaN, of a window in its plane.
template <typename T>
__device__ bool Wins(const PoolArgs& args, const T* input, uint32_t own, uint32_t plane,
                     uint32_t channel, Pixels d, Pixels h, Pixels w) {
  const Accumulator<T> mine = Widen(input[own]);
  for (uint32_t k = d.begin; k < d.end; ++k) {
    for (uint32_t j = h.begin; j < h.end; ++j) {
      const uint32_t line = (plane * args.depth.input_size + k) * args.height.input_size + j;
      for (uint32_t column = w.begin; column < w.end; ++column) {
        const uint32_t other = (line * args.width.input_size + column) * args.channels + channel;
        const Accumulator<T> theirs = Widen(input[other]);
        if (other < own ? theirs >= mine || theirs != theirs : mine == mine && !(theirs <= mine)) {
          return false;
        }
      }
    }
  }
  return true;
}

// The input's sizes, and the number of its elements.
struct InputShape {
  Divisor depth, height, width, channels;
  uint32_t count;
};

// A thread adds up what one element gets from each of its windows, so nothing is atomic.
template <typename T>
__global__ void __launch_bounds__(kThreads, kMinBlocks)
    GradientKernel(const __grid_constant__ PoolArgs args, const __grid_constant__ InputShape shape,
                   const T* __restrict__ dy, const T* __restrict__ input, T* __restrict__ dx) {
  using Real = Accumulator<T>;
  const uint32_t thread = blockIdx.x * kThreads + threadIdx.x;
  if (thread >= shape.count) return;
  const auto [pixel, channel] = shape.channels.Divide(thread);
  const auto [row, x] = shape.width.Divide(pixel);
  const auto [image, y] = shape.height.Divide(row);
  const auto [plane, z] = shape.depth.Divide(image);
  const Windows planes = WindowsOf(args.depth, z), rows = WindowsOf(args.height, y),
                columns = WindowsOf(args.width, x);

  Real total = 0;
  for (uint32_t k = planes.begin; k < planes.end; ++k) {
    for (uint32_t j = rows.begin; j < rows.end; ++j) {
      const uint32_t line =
          (plane * args.depth.output_size.value() + k) * args.height.output_size.value() + j;
      for (uint32_t i = columns.begin; i < columns.end; ++i) {
        const Pixels d = PixelsOf(args.depth, k), h = PixelsOf(args.height, j),
                     w = PixelsOf(args.width, i);
        const Real gradient =
            Widen(dy[(line * args.width.output_size.value() + i) * args.channels + channel]);
        if (args.result != Result::kMax) {
          total += gradient / DivisorOf<Real>(args, d, h, w);
        } else if (Wins(args, input, thread, plane, channel, d, h, w)) {
          total += gradient;
        }
      }
    }
  }
  dx[thread] = Narrow<T>(total);
}

template <typename T, auto kKernel>
cudaError_t LaunchOver(const PoolArgs& args, int64_t groups, int64_t vectors, const void* input,
                       void* output, cudaStream_t stream) {
  const int64_t threads = groups * vectors;
  return Launch(kKernel, {{BlocksFor(threads, kThreads)}, {kThreads}, 0, stream}, args,
                Divisor(vectors), threads, static_cast<const T*>(input), static_cast<T*>(output));
}

}  // namespace

cudaError_t LaunchPool(const PoolArgs& args, const void* input, void* output, cudaStream_t stream) {
  const int64_t pixels = int64_t{args.planes} * args.depth.output_size.value() *
                         args.height.output_size.value() * args.width.output_size.value();
  return VisitFloat(args.dtype, [&]<typename T>(std::type_identity<T>) {
    const auto launch = [&]<int kSize>(std::integral_constant<int, kSize>) {
      const auto launch_over = args.result == Result::kMax
                                   ? LaunchOver<T, PoolKernel<T, kSize, true>>
                                   : LaunchOver<T, PoolKernel<T, kSize, false>>;
      return launch_over(args, pixels, args.channels / kSize, input, output, stream);
    };
    return args.channels % kVectorSize<T> == 0
               ? launch(std::integral_constant<int, kVectorSize<T>>{})
               : launch(std::integral_constant<int, 1>{});
  });
}

cudaError_t LaunchPoolBackward(const PoolArgs& args, const void* dy, const void* input, void* dx,
                               cudaStream_t stream) {
  const uint32_t depth = args.depth.input_size, height = args.height.input_size,
                 width = args.width.input_size;
  const InputShape shape{Divisor(depth), Divisor(height), Divisor(width), Divisor(args.channels),
                         args.planes * depth * height * width * args.channels};
  return VisitFloat(args.dtype, [&]<typename T>(std::type_identity<T>) {
    return Launch(GradientKernel<T>, {{BlocksFor(shape.count, kThreads)}, {kThreads}, 0, stream},
                  args, shape, static_cast<const T*>(dy), static_cast<const T*>(input),
                  static_cast<T*>(dx));
  });
}

bool IsHalvingMaxPool(const PoolArgs& args) {
  const PoolArgs::Axis& width = args.width;
  const bool is_flat = args.depth.input_size == 1 && args.depth.output_size.value() == 1;
  return args.result == Result::kMax && args.channels == 1 && is_flat &&
         (width.window == 2 || width.window == 3) && args.height.window == width.window &&
         width.stride == 2 && width.before <= width.window - 2 &&
         width.input_size * ByteSize(args.dtype) % kVectorBytes == 0 &&
         width.output_size.value() <= width.input_size / 2 &&
         args.height.output_size.value() <= args.height.input_size;
}

cudaError_t LaunchHalvingMaxPool(const PoolArgs& args, const void* input, void* output,
                                 cudaStream_t stream) {
  const int64_t rows = int64_t{args.planes} * args.height.output_size.value();
  return VisitFloat(args.dtype, [&]<typename T>(std::type_identity<T>) {
    const auto launch_over = args.width.window == 2 ? LaunchOver<T, HalvingMaxPoolKernel<T, 2>>
                                                    : LaunchOver<T, HalvingMaxPoolKernel<T, 3>>;
    return launch_over(args, rows, args.width.input_size / kVectorSize<T>, input, output, stream);
  });
}

}  // namespace opserve::cuda
