// A direct convolution from shared memory. A thread keeps a run of outputs along a row, for one
// filter or for several, so that each value that it loads serves many multiplies.
#include "kernels/cuda/conv/halo_tile.h"
#include "kernels/cuda/conv/halo_tiling.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/matmul/finish.h"
#include "kernels/cuda/matmul/gemm_tile.h"

namespace opserve::cuda {
namespace {

constexpr int kRunBits = 2, kRun = 1 << kRunBits;
constexpr int kThreadBits = 8, kThreads = 1 << kThreadBits;
constexpr int kManyFilters = 8;
constexpr int kMaxFilters = 256;

// The weights of one row of taps are laid out as [tap][filter], padded to whole vectors.
__host__ __device__ constexpr int WeightsPerRow(int taps, int filters) {
  return (taps * filters + kRun - 1) / kRun * kRun;
}

int FiltersPerBlock(const ConvProblem& p) {
  return p.dtype == DType::kFloat32 && p.filters > 2 ? kManyFilters : 1;
}

int64_t StagedWeights(const ConvProblem& p) {
  return int64_t{p.channels} * p.depth.taps * p.height.taps *
         WeightsPerRow(p.width.taps, FiltersPerBlock(p));
}

// Eight threads share a 16-byte access of shared memory. They take eight rows, which start in
// different banks because a row of the halo is an odd number of vectors.
__device__ Position PositionOfThread(const HaloTiling& tiling) {
  int rest = threadIdx.x;
  const auto take = [&rest](int bits) {
    const int part = rest & ((1 << bits) - 1);
    rest >>= bits;
    return part;
  };
  const int low_bits = tiling.height_bits < 3 ? tiling.height_bits : 3;
  const int low = take(low_bits), run = take(tiling.width_bits - kRunBits);
  const int high = take(tiling.height_bits - low_bits);
  return {rest, (high << low_bits) + low, run * kRun};
}

// The halo is laid out as [channel][pixel].
template <typename T>
__device__ void StageHalo(const ConvProblem& p, const HaloTile& tile, int halo_pixels, const T* x,
                          float* halo) {
  constexpr int kAtOnce = HaloTile::kPixelsAtOnce;
  for (int first = threadIdx.x; first < halo_pixels; first += kAtOnce * kThreads) {
    int sources[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) sources[i] = tile.SourceOf(first + i * kThreads);
#pragma unroll 1
    for (int c = 0; c < p.channels; ++c) {
      T values[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        values[i] = sources[i] == HaloTile::kOutside ? T{} : x[sources[i] + c * p.x.c];
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int pixel = first + i * kThreads;
        if (pixel < halo_pixels) halo[c * halo_pixels + pixel] = Widen(values[i]);
      }
    }
  }
}

template <typename T, int kTaps, int kFilters>
__global__ void __launch_bounds__(kThreads)
    FewChannelKernel(const ConvProblem p, const HaloTiling tiling, const T* x, const T* weight,
                     const EpilogueArgs epilogue, T* y) {
  constexpr int kRowWeights = WeightsPerRow(kTaps, kFilters);
  static_assert(kTaps - 1 <= kRun, "a run and its taps span two vectors");
  const HaloTile tile(p, tiling);
  const int first_filter = blockIdx.y * kFilters;
  const int rows = p.channels * p.depth.taps * p.height.taps;
  float* halo = DynamicShared<float>();
  float* weights = halo + p.channels * tiling.halo_pixels;

  StageHalo(p, tile, tiling.halo_pixels, x, halo);
#pragma unroll 1
  for (int i = threadIdx.x; i < rows * kRowWeights; i += kThreads) {
    const int row = i / kRowWeights, tap = i % kRowWeights / kFilters;
    const int filter = first_filter + i % kFilters;
    const bool exists = tap < kTaps && filter < p.filters;
    weights[i] = exists ? Widen(weight[(filter * rows + row) * kTaps + tap]) : 0;
  }
  __syncthreads();  // The halo and the weights are staged.

  const Position at = PositionOfThread(tiling);
  const int count = tile.RestOfRow(at);
  if (count <= 0) return;
  halo += tile.PixelOfOutput(at);
  float sums[kFilters][kRun] = {};
  for (int c = 0; c < p.channels; ++c, halo += tiling.halo_pixels) {
    for (int kd = 0; kd < p.depth.taps; ++kd) {
#pragma unroll 1
      for (int kh = 0; kh < p.height.taps; ++kh, weights += kRowWeights) {
        float pixels[2 * kRun], taps[kRowWeights];
        LoadInVectors(halo + tile.PixelOfTap({kd, kh, 0}), pixels);
        LoadInVectors(weights, taps);
#pragma unroll
        for (int i = 0; i < kTaps * kFilters; ++i) {
#pragma unroll
          for (int j = 0; j < kRun; ++j)
            sums[i % kFilters][j] += pixels[i / kFilters + j] * taps[i];
        }
      }
    }
  }

#pragma unroll
  for (int i = 0; i < kFilters; ++i) {
    const int filter = first_filter + i;
    if (filter >= p.filters) break;
    const float bias = BiasOf<T>(epilogue, filter);
#pragma unroll
    for (float& sum : sums[i]) sum += bias;
    FinishRun(sums[i], count, epilogue, tile.IndexOfOutput(filter, at), y);
  }
}

template <typename T, int kFilters>
cudaError_t LaunchWith(const ConvProblem& p, const HaloTiling& tiling, const ConvArgs& args,
                       cudaStream_t stream) {
  const size_t shared_bytes = sizeof(float) * (p.channels * tiling.halo_pixels + StagedWeights(p));
  return Launch(
      p.width.taps == 3 ? FewChannelKernel<T, 3, kFilters> : FewChannelKernel<T, 5, kFilters>,
      {{tiling.blocks, BlocksFor(p.filters, kFilters)}, {kThreads}, shared_bytes, stream}, p,
      tiling, static_cast<const T*>(args.x), static_cast<const T*>(args.weight), args.epilogue,
      static_cast<T*>(args.y));
}

}  // namespace

std::optional<HaloTiling> TileFewChannelConv(const ConvProblem& p) {
  // With more filters, 16-bit floats belong on tensor cores.
  const int max_filters = p.dtype == DType::kFloat32 ? kMaxFilters : 2;
  if ((p.width.taps != 3 && p.width.taps != 5) || p.width.stride != 1 || p.width.dilation != 1 ||
      p.filters > max_filters) {
    return std::nullopt;
  }
  const auto floats = static_cast<int64_t>(kSharedBytesWithoutOptIn / sizeof(float));
  return ChooseTiling(p, {.output_bits = kThreadBits + kRunBits,
                          .min_width_bits = kRunBits,
                          .halo_width_multiple = kRun,
                          .max_halo_pixels = (floats - StagedWeights(p)) / p.channels});
}

cudaError_t LaunchFewChannelConv(const ConvProblem& p, const HaloTiling& tiling,
                                 const ConvArgs& args, cudaStream_t stream) {
  if (FiltersPerBlock(p) > 1) return LaunchWith<float, kManyFilters>(p, tiling, args, stream);
  switch (p.dtype) {
    case DType::kFloat16: return LaunchWith<__half, 1>(p, tiling, args, stream);
    case DType::kBFloat16: return LaunchWith<__nv_bfloat16, 1>(p, tiling, args, stream);
    default: return LaunchWith<float, 1>(p, tiling, args, stream);
  }
}

}  // namespace opserve::cuda
