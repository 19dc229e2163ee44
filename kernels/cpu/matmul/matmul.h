// prim::MatMul, by the fastest kernel that takes it.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareMatMul(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
