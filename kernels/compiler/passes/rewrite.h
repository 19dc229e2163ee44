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

// For each value, the node that reads it, if it has just one use.
std::vector<std::optional<Value>> FindSoleReaders(const Graph& graph);

// The operation of a Map that applies just one to its inputs, in their order.
std::optional<Opcode> SoleOperation(const Node& node);

// The program of a Map that reads `first` as its input 0. Its other inputs go on `operands`.
Program WithFirstInput(const Node& map, Value first, Values& operands);

// The union of two ascending lists.
Origins MergeOrigins(const Origins& a, const Origins& b);

}  // namespace opserve
