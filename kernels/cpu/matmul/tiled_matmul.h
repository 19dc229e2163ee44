// Our own prim::MatMul, for float32, float64, int32 and int64 with any strides.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareTiledMatMul(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
