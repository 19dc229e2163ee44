#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// For composites::kBlockQuantizedMatMul. The weights stay packed. A few rows widen them in
// registers, and more rows a panel at a time for the GEMM.
KernelOr PrepareBlockQuantizedMatMul(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
