// prim::Reduce. Sums are pairwise, in an order that depends on shapes and layouts but not on
// threads.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareReduce(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
