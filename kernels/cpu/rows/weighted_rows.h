// composites::kWeightedRows and kResample.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// These decline all but short sums in float32.
KernelOr PrepareWeightedRows(const KernelRequest& request, ThreadPool& pool);
KernelOr PrepareResample(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
