// prim::CumSum.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareCumSum(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
