// Matmuls on the GPU.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cuda/matmul/cublas.h"

namespace opserve::cuda {

// For a MatMul whose operands are or may be 16-bit floats or int8, and whose result is wider: the
// request with those operands as cuBLASLt takes them.
std::optional<KernelRequest> WithNarrowOperands(const KernelRequest& request);

bool SuitsCublasGelu(const Epilogue& epilogue, DType dtype);

// One call of cuBLASLt, after a copy of any operand whose matrices no single stride steps through.
// `cublas` outlives the kernel. With `ends_with_tiled`, that kernel is its last candidate.
// With `gelu`, which must suit it, it also applies the activation.
KernelOr PrepareCublasMatMul(const prim::MatMul& matmul, const KernelRequest& request,
                             const Cublas& cublas, bool ends_with_tiled, bool gelu = false);

// Takes every matmul.
KernelOr PrepareTiledMatMul(const prim::MatMul& matmul, const KernelRequest& request);

}  // namespace opserve::cuda
