// The primitives that a library computes, spread over the pool's threads.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareSpecial(const KernelRequest& request, ThreadPool& pool);
KernelOr PrepareLinearAlgebra(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
