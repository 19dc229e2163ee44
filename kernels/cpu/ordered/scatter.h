// prim::Scatter.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareScatter(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
