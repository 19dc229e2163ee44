// A float16 convolution of few channels as an implicit GEMM on tensor cores: filters are its
// rows, outputs its columns, and taps and channels its terms.
//
// The order of terms and of columns is free, and is chosen to suit the lanes of Mma:
// - A lane's four terms are the four channels of one tap. The halo is staged with its channels
//   innermost and padded to four, so they are one 8-byte load.
// - A lane's columns in four neighbouring MMAs are eight neighbouring outputs: one 16-byte
//   store straight into the row-major result.
#include "kernels/cuda/conv/halo_tile.h"
#include "kernels/cuda/conv/halo_tiling.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/matmul/finish.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kMaxFilters = 256;

// A warp keeps kRowTiles by kSpans * kColumnTiles MMA tiles of 16 filters by 8 outputs.
constexpr int kRowTiles = 2, kBlockFilters = 16 * kRowTiles;
constexpr int kColumnTiles = 4, kRunBits = 3, kRun = 1 << kRunBits;
constexpr int kSpans = 2, kSpanOutputs = 8 * kColumnTiles;
constexpr int kOutputBits = 8;
static_assert(kThreads / kWarpSize * kSpans * kSpanOutputs == 1 << kOutputBits);

constexpr int kTapsPerStep = 4;
constexpr int kNoTap = -1;

using Pixel = Vector<__half2, kFewChannels / 2>;
// A lane's fragment of 16 filters in one step. They are packed [block][step][row tile][lane].
using Fragment = Vector<__half2, 4>;

__host__ __device__ int StepsOf(const ConvProblem& p) {
  return (p.taps() + kTapsPerStep - 1) / kTapsPerStep;
}

int64_t FragmentCount(const ConvProblem& p) {
  return BlocksFor(p.filters, kBlockFilters) * StepsOf(p) * kRowTiles * kWarpSize;
}

// A warp a block: x is the row tile, y the step and z the block of filters.
__global__ void __launch_bounds__(kWarpSize)
    PackWeightKernel(const ConvProblem p, const __half* weight, Fragment* packed) {
  const int lane = threadIdx.x, tap = blockIdx.y * kTapsPerStep + lane % 4;
  const auto weight_at = [&](int filter, int channel) {
    const bool exists = filter < p.filters && channel < p.channels && tap < p.taps();
    return exists ? weight[(filter * p.channels + channel) * p.taps() + tap] : __half{};
  };
  Fragment fragment;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int filter = blockIdx.z * kBlockFilters + blockIdx.x * 16 + lane / 4 + i % 2 * 8;
    fragment[i] = __halves2half2(weight_at(filter, i / 2 * 2), weight_at(filter, i / 2 * 2 + 1));
  }
  packed[((blockIdx.z * gridDim.y + blockIdx.y) * kRowTiles + blockIdx.x) * kWarpSize + lane] =
      fragment;
}

__device__ void Stage(const ConvProblem& p, const HaloTile& tile, int halo_pixels, const __half* x,
                      Pixel* halo, int* tap_pixels) {
  constexpr int kAtOnce = HaloTile::kPixelsAtOnce;
  for (int first = threadIdx.x; first < halo_pixels; first += kAtOnce * kThreads) {
    __half values[kAtOnce][kFewChannels];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int source = tile.SourceOf(first + i * kThreads);
#pragma unroll
      for (int c = 0; c < kFewChannels; ++c) {
        const bool exists = source != HaloTile::kOutside && c < p.channels;
        values[i][c] = exists ? x[source + c * p.x.c] : __half{};
      }
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const Pixel pixel{
          {__halves2half2(values[i][0], values[i][1]), __halves2half2(values[i][2], values[i][3])}};
      if (first + i * kThreads < halo_pixels) halo[first + i * kThreads] = pixel;
    }
  }
#pragma unroll 1
  for (int tap = threadIdx.x; tap < StepsOf(p) * kTapsPerStep; tap += kThreads) {
    const int row = tap / p.width.taps;
    const Position at{row / p.height.taps, row % p.height.taps, tap % p.width.taps};
    tap_pixels[tap] = tap < p.taps() ? tile.PixelOfTap(at) : kNoTap;
  }
}

// The start of one of the four runs of outputs in one of this warp's spans.
__device__ Position StartOfRun(const HaloTiling& tiling, int span, int run) {
  const int output = (threadIdx.x / kWarpSize * kSpans + span) * kSpanOutputs + run * kRun;
  const int row = output >> tiling.width_bits;
  return {row >> tiling.height_bits, row & ((1 << tiling.height_bits) - 1),
          output & ((1 << tiling.width_bits) - 1)};
}

__global__ void __launch_bounds__(kThreads)
    TensorCoreKernel(const ConvProblem p, const HaloTiling tiling, const __half* x,
                     const Fragment* weight, const EpilogueArgs epilogue, __half* y) {
  const HaloTile tile(p, tiling);
  Pixel* halo = DynamicShared<Pixel>();
  int* tap_pixels = reinterpret_cast<int*>(halo + tiling.halo_pixels);
  Stage(p, tile, tiling.halo_pixels, x, halo, tap_pixels);
  __syncthreads();  // The halo and the taps are staged.

  // Column `g` of column tile `j` is output `2 * j + g % 2` of run `g / 2`.
  const int lane = threadIdx.x % kWarpSize, g = lane / 4, steps = StepsOf(p);
  const int next_output = tile.PixelOfOutput({0, 0, 1});
  int first_pixels[kSpans];
#pragma unroll
  for (int span = 0; span < kSpans; ++span) {
    first_pixels[span] = tile.PixelOfOutput(StartOfRun(tiling, span, g / 2)) + g % 2 * next_output;
  }

  float sums[kRowTiles][kSpans][kColumnTiles][4] = {};
  weight += blockIdx.y * steps * kRowTiles * kWarpSize + lane;
  for (int step = 0; step < steps; ++step, weight += kRowTiles * kWarpSize) {
    const int tap_pixel = tap_pixels[step * kTapsPerStep + lane % 4];
    Fragment filters[kRowTiles];
#pragma unroll
    for (int i = 0; i < kRowTiles; ++i) filters[i] = weight[i * kWarpSize];
#pragma unroll
    for (int span = 0; span < kSpans; ++span) {
#pragma unroll
      for (int j = 0; j < kColumnTiles; ++j) {
        Pixel pixel{};  // A weight of zero would not cancel an infinity.
        if (tap_pixel != kNoTap) pixel = halo[first_pixels[span] + 2 * j * next_output + tap_pixel];
#pragma unroll
        for (int i = 0; i < kRowTiles; ++i) {
          Mma<__half>(sums[i][span][j], BitCast<Vector<uint32_t, 4>>(filters[i]).elements,
                      BitCast<Vector<uint32_t, 2>>(pixel).elements);
        }
      }
    }
  }

#pragma unroll
  for (int span = 0; span < kSpans; ++span) {
    const Position at = StartOfRun(tiling, span, lane % 4);
    const int count = tile.RestOfRow(at);
#pragma unroll
    for (int eighth = 0; eighth < 2 * kRowTiles; ++eighth) {
      const int filter = blockIdx.y * kBlockFilters + eighth * 8 + g;
      if (count <= 0 || filter >= p.filters) continue;
      const float bias = BiasOf<__half>(epilogue, filter);
      float run[kRun];
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        run[i] = sums[eighth / 2][span][i / 2][eighth % 2 * 2 + i % 2] + bias;
      }
      FinishRun(run, count, epilogue, tile.IndexOfOutput(filter, at), y);
    }
  }
}

int64_t TapTableBytes(const ConvProblem& p) {
  return BlocksFor(p.taps(), kTapsPerStep) * kTapsPerStep * int64_t{sizeof(int)};
}

}  // namespace

std::optional<HaloTiling> TileTensorCoreConv(const ConvProblem& p) {
  if (p.dtype != DType::kFloat16 || p.filters > kMaxFilters) return std::nullopt;
  const int64_t halo_bytes = int64_t{kSharedBytesWithoutOptIn} - TapTableBytes(p);
  return ChooseTiling(p, {.output_bits = kOutputBits,
                          .min_width_bits = kRunBits,
                          .halo_width_multiple = 1,
                          .max_halo_pixels = halo_bytes / int64_t{sizeof(Pixel)}});
}

int64_t TensorCoreWeightBytes(const ConvProblem& p) {
  return FragmentCount(p) * int64_t{sizeof(Fragment)};
}

cudaError_t LaunchPackTensorCoreWeight(const ConvProblem& p, const void* weight, void* packed,
                                       cudaStream_t stream) {
  const Extent grid{kRowTiles, StepsOf(p), BlocksFor(p.filters, kBlockFilters)};
  return Launch(PackWeightKernel, {grid, {kWarpSize}, 0, stream}, p,
                static_cast<const __half*>(weight), static_cast<Fragment*>(packed));
}

cudaError_t LaunchTensorCoreConv(const ConvProblem& p, const HaloTiling& tiling,
                                 const ConvArgs& args, cudaStream_t stream) {
  const Extent grid{tiling.blocks, BlocksFor(p.filters, kBlockFilters)};
  const size_t shared_bytes = sizeof(Pixel) * tiling.halo_pixels + TapTableBytes(p);
  return Launch(TensorCoreKernel, {grid, {kThreads}, shared_bytes, stream}, p, tiling,
                static_cast<const __half*>(args.x), static_cast<const Fragment*>(args.weight),
                args.epilogue, static_cast<__half*>(args.y));
}

}  // namespace opserve::cuda
