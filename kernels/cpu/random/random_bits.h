#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareRandomBits(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
