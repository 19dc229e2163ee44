// What the passes share.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <vector>

#include "kernels/ir/builder.h"

namespace opserve {

// Rebuilds a graph node by node, and leaves dead nodes in it. `rewrite` gets each old value and
// its node, whose inputs are already values of the new graph, and returns what replaces it.
Graph Rewrite(const Graph& graph, absl::FunctionRef<Value(Builder&, Value, Node)> rewrite);

// Makes each reshape of a constant a constant itself.
void AbsorbReshapes(Graph& graph);

// Drops the nodes that no output needs.
Graph Prune(Graph graph);

using KnownValues = absl::flat_hash_map<Value, Tensor>;

// The part of a graph that `outputs` need, which reads no input, in time proportional to that part.
// Values that are `known` become constants.
Graph Extract(const Graph& graph, Values outputs, const KnownValues& known = {});

// The union of two ascending lists.
Origins MergeOrigins(const Origins& a, const Origins& b);

}  // namespace opserve
