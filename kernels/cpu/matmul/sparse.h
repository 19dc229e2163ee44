// composites::kSparseProduct and composites::kSampledProduct.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// They decline all but float32, float64, int32 and int64.
KernelOr PrepareSparseProduct(const KernelRequest& request, ThreadPool& pool);
KernelOr PrepareSampledProduct(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
