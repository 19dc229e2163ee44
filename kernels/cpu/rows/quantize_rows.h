#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// For composites::kQuantizeRows. A thread takes a whole row, so it declines a few long ones.
KernelOr PrepareQuantizeRows(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
