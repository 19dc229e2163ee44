// The gradients of convolutions.
#pragma once

#include "kernels/backend/backward.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// For kConvBackwardData and kConvBackwardFilter. Declines where the body is as fast.
KernelOr PrepareConvBackward(const composites::Backward& backward, const KernelRequest& request,
                             ThreadPool& pool);

}  // namespace opserve::cpu
