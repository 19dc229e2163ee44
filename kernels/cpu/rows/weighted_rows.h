// composites::kWeightedRows, kResample and kSpread.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// These decline all but short sums in float32.
KernelOr PrepareWeightedRows(const KernelRequest& request, ThreadPool& pool);
KernelOr PrepareResample(const KernelRequest& request, ThreadPool& pool);
// It declines all but float32, and slices too small to repay sorting their positions.
KernelOr PrepareSpread(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
