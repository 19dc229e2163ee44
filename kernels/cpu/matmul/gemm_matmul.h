// prim::MatMul on our own float32 kernel.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Null for thin matmuls, which would not repay the packing or fill the vectors.
std::unique_ptr<Kernel> PrepareGemmMatMul(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
