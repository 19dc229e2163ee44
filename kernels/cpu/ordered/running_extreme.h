// composites::kRunningArgExtreme.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// It declines all but float32.
KernelOr PrepareRunningArgExtreme(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
