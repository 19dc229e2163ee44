// prim::Pad, in one pass over the output.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PreparePad(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
