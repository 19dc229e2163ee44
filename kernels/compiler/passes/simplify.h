#pragma once

#include "kernels/ir/graph.h"

namespace opserve {

// Merges common subexpressions, turns a reshaped constant into a constant, and drops dead nodes.
Graph Simplify(Graph graph);

}  // namespace opserve
