// Checks of indices, which count from the end if they are negative.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// For an axis of `size`.
absl::Status CheckIndices(std::span<const int32_t> indices, int64_t size);
absl::Status CheckIndices(std::span<const int64_t> indices, int64_t size);

// Without a branch, which would be mispredicted.
inline int64_t FromFront(int64_t index, int64_t size) { return index + (index >> 63 & size); }

// composites::kCheckedIndices.
KernelOr PrepareCheckedIndices(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
