// prim::Map: elementwise programs, and the copies that change a layout.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareMap(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
