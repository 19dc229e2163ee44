#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// For composites::kWeightedRows, in float32. It sums the rows in place, and gathers none.
KernelOr PrepareWeightedRows(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
