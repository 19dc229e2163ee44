// Matmuls on the GPU.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cuda/matmul/cublas.h"

namespace opserve::cuda {

// One call of cuBLASLt, after a copy of any operand whose matrices no single stride steps through.
// `cublas` outlives the kernel. With `ends_with_tiled`, that kernel is its last candidate.
KernelOr PrepareCublasMatMul(const prim::MatMul& matmul, const KernelRequest& request,
                             const Cublas& cublas, bool ends_with_tiled);

// Takes every matmul.
KernelOr PrepareTiledMatMul(const prim::MatMul& matmul, const KernelRequest& request);

}  // namespace opserve::cuda
