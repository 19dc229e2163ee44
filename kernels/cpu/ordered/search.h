// composites::kSearchSorted and kOrderOfRows.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareSearchSorted(const KernelRequest& request, ThreadPool& pool);
// It declines so many rows that sorting them would hold up other runs.
KernelOr PrepareOrderOfRows(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
