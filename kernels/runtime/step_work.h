// Estimates of a kernel's work, from its shapes.
#pragma once

#include <chrono>
#include <span>

#include "kernels/runtime/plan.h"

namespace opserve {

// Fails if the kernel would do more than `limit` operations: a few bytes can ask for one that would
// take hours. One is a multiply-add of a tuned product on a processor. Slower work counts for more,
// and an accelerator's for less.
absl::Status CheckStepWork(const KernelRequest& request, const Backend& backend, int64_t limit);

// On one core or one GPU, to within a small factor. Where data decides it, the worst case.
std::chrono::duration<double> EstimatedTime(const Step& step);

// How many of `steps`, from the first, to enqueue before waiting for them and yielding: one on the
// host, and about a tenth of a second's worth on an accelerator.
size_t SegmentLength(std::span<const Step> steps);

}  // namespace opserve
