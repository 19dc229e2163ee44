// The gradients of pools.
#pragma once

#include "kernels/backend/backward.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// For kPoolBackward. It computes in float32, so it declines float64.
KernelOr PreparePoolBackward(const composites::Backward& backward, const KernelRequest& request,
                             ThreadPool& pool);

}  // namespace opserve::cpu
