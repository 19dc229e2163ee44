#pragma once

#include "kernels/ir/graph.h"

namespace opserve {

// Merges common subexpressions, turns a reshaped constant into a constant, and drops dead nodes.
Graph Simplify(const Graph& graph);

// Text that is equal only for nodes that compute the same thing from the same values.
std::string Signature(const Node& node);

}  // namespace opserve
