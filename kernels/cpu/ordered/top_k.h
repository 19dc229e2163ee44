// prim::TopK.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareTopK(const KernelRequest& request, ThreadPool& pool);
// composites::kPositionAtRank.
KernelOr PreparePositionAtRank(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
