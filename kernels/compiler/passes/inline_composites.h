#pragma once

#include <absl/functional/function_ref.h>

#include "kernels/backend/backend.h"
#include "kernels/ir/graph.h"

namespace opserve {

// Replaces each composite with its body, unless `keeps` says otherwise. It is given the composite's
// node, and the graph that the node's inputs belong to.
Graph InlineComposites(Graph graph, absl::FunctionRef<bool(const Graph&, const Node&)> keeps);

// Keeps the composites that `backend` has a kernel for.
Graph InlineComposites(Graph graph, const Backend& backend);

}  // namespace opserve
