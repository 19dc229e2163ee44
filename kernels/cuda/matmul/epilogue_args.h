// The epilogue of a product or a convolution, as kernels get it.
#pragma once

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstdint>

#include "kernels/core/dtype.h"

namespace opserve::cuda {

struct EpilogueArgs {
  const void* bias = nullptr;      // Dense, or null.
  const void* residual = nullptr;  // Lying as the output does, or null.
  // The activation, as bounds, so that kernels do not branch on it.
  float lower = -INFINITY, upper = INFINITY;
};

// Turns a library's ReLU into ReLU6, in place. Six is exact in every float dtype, so capping after
// the rounding gives what capping before it would.
cudaError_t LaunchCapAtSix(DType dtype, void* values, int64_t count, cudaStream_t stream);

}  // namespace opserve::cuda
