// Many float32 products of matrices so small that any setting up would cost more than they do.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Declines any other matmul, and any with an epilogue.
KernelOr PrepareTinyMatMuls(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
