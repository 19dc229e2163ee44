#pragma once

#include <absl/functional/function_ref.h>

#include "kernels/ir/graph.h"

namespace opserve {

// Computes the one output of a graph that has no inputs, on the host.
using Evaluate = absl::FunctionRef<absl::StatusOr<Tensor>(const Graph&)>;

// The contents of a value that depends on no input.
absl::StatusOr<Tensor> EvaluateValue(const Graph& graph, Value value, Evaluate evaluate);

// The values that are worth computing at compile time, if something needs them.
std::vector<bool> FindFoldable(const Graph& graph);

// Replaces work on constants with its result, unless that would be much larger than its operands
// or the expression is very long.
absl::StatusOr<Graph> FoldConstants(Graph graph, Evaluate evaluate);

}  // namespace opserve
