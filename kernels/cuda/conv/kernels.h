// Our own convolution kernels. No tensor spans more than kMaxElements, so an int indexes any.
#pragma once

#include <optional>
#include <type_traits>

#include "kernels/cuda/divisor.h"
#include "kernels/cuda/matmul/epilogue_args.h"

namespace opserve::cuda {

struct ConvAxis {
  // The input pixel that an output reads through a tap. It may lie outside the input.
  template <typename Index>
  __host__ __device__ Index PixelAt(Index output, Index tap) const {
    return output * static_cast<Index>(stride) + tap * static_cast<Index>(dilation) -
           static_cast<Index>(pad);
  }
  template <typename Index>
  __host__ __device__ bool Holds(Index pixel) const {
    return static_cast<std::make_unsigned_t<Index>>(pixel) < static_cast<unsigned>(in);
  }

  int in = 1, out = 1, taps = 1;
  int64_t stride = 1, dilation = 1, pad = 0;  // The padding before.
};

// In elements. For a weight, `n` steps through the filters.
struct Strides {
  int n = 0, c = 0, d = 0, h = 0, w = 0;
};

// A 2-D convolution has a depth of 1.
struct ConvProblem {
  __host__ __device__ int taps() const { return depth.taps * height.taps * width.taps; }

  DType dtype = DType::kFloat32;
  int batch = 0, channels = 0, filters = 0, groups = 1;
  ConvAxis depth, height, width;
  Strides x, weight, y;
};

struct ConvArgs {
  const void *x, *weight;
  EpilogueArgs epilogue;
  void* y;
};

// Any convolution, in any layouts, a thread an output.
cudaError_t LaunchDirectConv(const ConvProblem& problem, const ConvArgs& args, cudaStream_t stream);

// Any deformable convolution. The weight is channels-last and the output row-major.
struct Deformation {
  int offset_groups = 1;
  Strides offsets;
  // x is channels-last, it and the weight are aligned, and every kChannelRun channels share their
  // group and their offset group. Not for float64.
  bool in_runs = false;
};
inline constexpr int kChannelRun = 4;
cudaError_t LaunchDeformConv(const ConvProblem& problem, const Deformation& deformation,
                             const ConvArgs& args, const void* offsets, cudaStream_t stream);

// The remaining kernels take no float64, and need axes small enough that a pixel's index fits an
// int, even a whole tile beyond the output.
inline constexpr int64_t kMaxModestStep = 1 << 16;    // A stride or a dilation.
inline constexpr int64_t kMaxModestExtent = 1 << 30;  // An input with its padding.

// 2-D, with one input channel a group.
enum class DepthwiseOrder {
  kColumns,      // Neighbouring threads take neighbouring columns, which suits row-major tensors.
  kChannels,     // They take neighbouring channels.
  kChannelRuns,  // Each takes kChannelRun channels: one filter each, innermost and aligned in all.
};
cudaError_t LaunchDepthwise(const ConvProblem& problem, DepthwiseOrder order, const ConvArgs& args,
                            cudaStream_t stream);

// A block of outputs, and its halo: the input pixels that it reads, which are staged in shared
// memory. The block's sizes are powers of two.
struct HaloTiling {
  int depth_bits, height_bits, width_bits;
  Divisor depth_tiles, height_tiles, width_tiles;
  Divisor halo_height, halo_width;
  int halo_pixels;  // Of one channel.
  int64_t blocks;
};

// These two are for one group of few channels, and write row-major outputs. A tiling is empty if
// the kernel does not suit the problem.
inline constexpr int kFewChannels = 4;

// Without tensor cores, with a row-major weight.
std::optional<HaloTiling> TileFewChannelConv(const ConvProblem& problem);
cudaError_t LaunchFewChannelConv(const ConvProblem& problem, const HaloTiling& tiling,
                                 const ConvArgs& args, cudaStream_t stream);

// float16 on tensor cores, with a weight that has been packed from a row-major one.
std::optional<HaloTiling> TileTensorCoreConv(const ConvProblem& problem);
int64_t TensorCoreWeightBytes(const ConvProblem& problem);
cudaError_t LaunchPackTensorCoreWeight(const ConvProblem& problem, const void* weight, void* packed,
                                       cudaStream_t stream);
cudaError_t LaunchTensorCoreConv(const ConvProblem& problem, const HaloTiling& tiling,
                                 const ConvArgs& args, cudaStream_t stream);

}  // namespace opserve::cuda
