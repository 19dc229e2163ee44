#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// For a composites::Attention. Only a block of each thread's scores exists at a time.
KernelOr PrepareAttention(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
