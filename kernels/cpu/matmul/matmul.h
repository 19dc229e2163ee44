// prim::MatMul: in float32 by oneDNN wherever it has a fast kernel, and otherwise by our own.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareMatMul(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
