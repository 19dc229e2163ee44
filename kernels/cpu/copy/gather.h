// prim::Gather and composites::kGatherElements.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// For an axis of `size`.
absl::Status CheckIndices(std::span<const int64_t> indices, int64_t size);

// The first input as [outer, size, inner].
struct AlongAxis {
  int64_t outer, size, inner;
};
// Any dense layout of that input will do, if the output has the same order. `spec` gets both.
AlongAxis KeepOrder(const KernelRequest& request, int axis, KernelSpec& spec);

KernelOr PrepareGather(const KernelRequest& request, ThreadPool& pool);
KernelOr PrepareGatherElements(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
