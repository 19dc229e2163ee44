// Runs a node on all the slices of a vmap.
#pragma once

#include <span>

#include "kernels/ir/batching_rules.h"

namespace opserve {

inline constexpr int64_t kMaxUnrolledNodes = 100'000;

// The stacked results of a node that has a mapped input. It runs once per slice if no rule applies,
// or without `use_rules`. A composite must be recurrent, or rowwise with only its first input
// mapped.
absl::StatusOr<Values> Batch(Builder& builder, const Node& node, std::span<const Batched> inputs,
                             int64_t count, bool use_rules);

}  // namespace opserve
