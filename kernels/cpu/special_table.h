// composites::kRoundedSpecial.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareRoundedSpecial(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
