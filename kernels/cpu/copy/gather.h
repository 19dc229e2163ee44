// prim::Gather.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareGather(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
