// prim::MatMul on our own float32 kernel.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Declines thin matmuls, which would not repay the packing or fill the vectors.
KernelOr PrepareGemmMatMul(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
