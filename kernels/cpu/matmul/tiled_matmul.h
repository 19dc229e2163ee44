// prim::MatMul for float32, float64, int32 and int64 with any strides. It applies no activation.
// It stands beside gemm.h, whose packing and unrolled tiles would be compiled four times over to
// speed up dtypes that networks seldom multiply.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareTiledMatMul(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
