#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "kernels/backend/backend.h"
#include "kernels/ir/graph.h"

namespace opserve {

// Asks a back end whether it has a kernel for a composite, once for all nodes that are alike.
class CompositeClaims {
 public:
  explicit CompositeClaims(const Backend& backend) : backend_(backend) {}

  // The node's inputs are values of `graph`.
  bool HasKernelFor(const Graph& graph, const Node& node);

 private:
  const Backend& backend_;
  absl::flat_hash_map<std::string, bool> answers_;
};

using KeepsComposite = std::function<bool(const Node&)>;

// Replaces each composite with its body, unless it is kept or recurrent. `policy_for` is called
// again for the graph that results, since a body may hold composites.
Graph InlineComposites(Graph graph, absl::FunctionRef<KeepsComposite(const Graph&)> policy_for);

// Keeps the composites that `backend` has a kernel for.
Graph InlineComposites(Graph graph, const Backend& backend);

}  // namespace opserve
