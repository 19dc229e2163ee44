// prim::Concat, from inputs in any layout.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareConcat(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
