// prim::Gather.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// For an axis of `size`.
template <typename Index>
absl::Status CheckIndices(std::span<const Index> indices, int64_t size) {
  for (const Index index : indices) {
    if (index >= -size && index < size) continue;
    return Error(Reason::kIndexOutOfRange, "indices must be in [{}, {}), got {}", -size, size,
                 index);
  }
  return absl::OkStatus();
}

KernelOr PrepareGather(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
