// composites::kWindowMaxima.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Declines all but float32.
KernelOr PrepareWindowMaxima(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
