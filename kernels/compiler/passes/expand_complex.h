// Replaces work on complex numbers with work on their parts, so that no kernel needs them.
#pragma once

#include "kernels/ir/graph.h"

namespace opserve {

bool HasComplex(const Graph& graph);

// A complex input or output keeps its memory, as TensorType::AsReal describes it. No composite of
// the graph is complex, and the result may have new ones. An error is blamed on `culprit`.
absl::StatusOr<Graph> ExpandComplex(const Graph& graph, Origins& culprit);

}  // namespace opserve
