// prim::CumSum and composites::kScan.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareScan(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
