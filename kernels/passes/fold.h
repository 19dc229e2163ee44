#pragma once

#include <absl/functional/function_ref.h>

#include "kernels/ir/graph.h"

namespace opserve {

// Computes the one output of a graph that has no inputs, on the host.
using Evaluate = absl::FunctionRef<absl::StatusOr<Tensor>(const Graph&)>;

// Replaces work on constants with its result, unless that would be much larger than its operands
// or the expression is very long.
absl::StatusOr<Graph> FoldConstants(const Graph& graph, Evaluate evaluate);

}  // namespace opserve
