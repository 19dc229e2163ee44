// Softmax, LogSoftmax and LayerNorm along the innermost axes, each as one kernel.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// For a prim::Composite.
KernelOr PrepareRows(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
