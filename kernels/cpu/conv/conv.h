// Convolutions on the CPU. Both take every node that they are given, and `pool` outlives the
// kernel.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareConv(const KernelRequest& request, ThreadPool& pool);
KernelOr PrepareDeformConv(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
