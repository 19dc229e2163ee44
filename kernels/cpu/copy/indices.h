// Checks of indices, which count from the end if they are negative.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Names the first that is outside [first, end).
template <typename Index>
absl::Status CheckEach(std::span<const Index> indices, int64_t first, int64_t end) {
  for (const Index index : indices) {
    if (index >= first && index < end) continue;
    return Error(Reason::kIndexOutOfRange, "indices must be in [{}, {}), got {}", first, end,
                 index);
  }
  return absl::OkStatus();
}

// Likewise but quicker, for an axis of `size`.
absl::Status CheckIndices(std::span<const int32_t> indices, int64_t size);
absl::Status CheckIndices(std::span<const int64_t> indices, int64_t size);

// Without a branch, which would be mispredicted.
inline int64_t FromFront(int64_t index, int64_t size) { return index + (index >> 63 & size); }

// composites::kCheckedIndices.
KernelOr PrepareCheckedIndices(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
