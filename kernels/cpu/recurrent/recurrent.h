#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// For a request that IsRecurrent.
KernelOr PrepareRecurrent(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
