#pragma once

#include <absl/functional/function_ref.h>

#include "kernels/backend/backend.h"
#include "kernels/ir/graph.h"

namespace opserve {

using KeepsComposite = std::function<bool(const Node&)>;

// Replaces each composite with its body, unless it is kept or recurrent. `policy_for` is called again for the
// graph that results, since a body may hold composites.
Graph InlineComposites(Graph graph, absl::FunctionRef<KeepsComposite(const Graph&)> policy_for);

// Keeps the composites that `backend` has a kernel for.
Graph InlineComposites(Graph graph, const Backend& backend);

}  // namespace opserve
