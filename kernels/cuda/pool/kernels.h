// The pooling kernels. Tensors are dense and start on a 16-byte boundary.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/core/dtype.h"
#include "kernels/cuda/divisor.h"

namespace opserve::cuda {

// Tensors are [planes][depth][height][width][channels]. Row-major ones have one such channel, and
// 2-D ones a depth of 1.
struct PoolArgs {
  enum class Result : uint8_t { kMax, kMeanOfInput, kMeanOfPadded, kSumOverDivisor };

  struct Axis {
    Divisor output_size;
    uint32_t input_size = 1;
    // Padding lets these exceed any tensor's size.
    int64_t window = 1, stride = 1, before = 0, after = 0;
  };

  DType dtype;
  Result result;
  int64_t divisor;
  uint32_t planes, channels;
  Axis depth, height, width;
};

// Any window, with a thread for each output, or for each 16 bytes of channels.
[[nodiscard]] cudaError_t LaunchPool(const PoolArgs& args, const void* input, void* output,
                                     cudaStream_t stream);

// The gradient of its input, with a thread for each element. Only a maximum reads `input`. These
// tensors need no alignment.
[[nodiscard]] cudaError_t LaunchPoolBackward(const PoolArgs& args, const void* dy,
                                             const void* input, void* dx, cudaStream_t stream);

// The max pools that halve a row-major image: 2x2 or 3x3, with a stride of 2 along rows that are
// whole vectors.
bool IsHalvingMaxPool(const PoolArgs& args);
[[nodiscard]] cudaError_t LaunchHalvingMaxPool(const PoolArgs& args, const void* input,
                                               void* output, cudaStream_t stream);

}  // namespace opserve::cuda
