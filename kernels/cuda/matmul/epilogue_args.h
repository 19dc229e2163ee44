// The epilogue of a matmul or a convolution, as kernels get it.
#pragma once

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstdint>

#include "kernels/core/dtype.h"

namespace opserve::cuda {

struct EpilogueArgs {
  const void* bias = nullptr;      // Dense, or null.
  const void* residual = nullptr;  // With the output's layout, or null.
  // ReLU and ReLU6, as bounds, so that kernels do not branch on them.
  float lower = -INFINITY, upper = INFINITY;
  bool hard_swish = false;
};

// Applies the activation alone, in place.
cudaError_t LaunchActivate(const EpilogueArgs& epilogue, DType dtype, void* values, int64_t count,
                           cudaStream_t stream);

}  // namespace opserve::cuda
