// prim::Pool, in the layout that its input has: row-major or channels-last.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/pool/pool_loops.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

PoolPlan PoolPlanOf(const KernelRequest& request);

KernelOr PreparePool(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
