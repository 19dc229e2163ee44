#include "kernels/cuda/elements.h"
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
