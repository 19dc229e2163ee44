// composites::kSparseProduct and composites::kSampledProduct.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// They decline all but floats and integers of 32 and 64 bits.
KernelOr PrepareSparseProduct(const KernelRequest& request, ThreadPool& pool);
KernelOr PrepareSampledProduct(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
