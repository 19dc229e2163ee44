// prim::MatMul on our own GEMMs.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

class Tail;

// Declines thin matmuls, which would not repay the packing or fill the vectors.
KernelOr PrepareGemmMatMul(const KernelRequest& request, ThreadPool& pool,
                           const Tail* tail = nullptr);

// For an IsPlainIntegerProduct. Declines a right operand of several matrices.
KernelOr PrepareIntegerMatMul(const KernelRequest& request, ThreadPool& pool, const Tail* tail);

}  // namespace opserve::cpu
