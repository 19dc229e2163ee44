// composites::kSquaredDistances and composites::kWeightedGaps.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// They decline all but float32.
KernelOr PrepareSquaredDistances(const KernelRequest& request, ThreadPool& pool);
KernelOr PrepareWeightedGaps(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
