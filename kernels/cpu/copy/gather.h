// prim::Gather, composites::kGatherAxes and composites::kGatherElements.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Of the first two.
KernelOr PrepareGather(const KernelRequest& request, ThreadPool& pool);
KernelOr PrepareGatherElements(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
