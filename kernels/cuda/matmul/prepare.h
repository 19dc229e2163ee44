// Matrix products on the GPU.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cuda/matmul/cublas.h"

namespace opserve::cuda {

// Takes every product. `cublas` outlives the kernel.
KernelOr PrepareMatMul(const prim::MatMul& matmul, const KernelRequest& request,
                       const Cublas& cublas);

}  // namespace opserve::cuda
