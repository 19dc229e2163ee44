// A computation on tensors of known shapes.
#pragma once

#include <vector>

#include "kernels/ir/primitive.h"

namespace opserve {

// The result of a node: its index in the graph.
using Value = int;

struct Node {
  Primitive primitive;
  std::vector<Value> inputs;
  TensorType type;
  std::vector<int> origins;  // The network's nodes whose work this does, ascending.
};

struct Graph {
  std::vector<TensorType> input_types;  // By prim::Input::index.
  std::vector<Node> nodes;              // Each comes after its inputs.
  std::vector<Value> outputs;

  Value size() const { return static_cast<Value>(nodes.size()); }
  const Node& operator[](Value value) const { return nodes[value]; }

  // For each value, how many times nodes and the outputs name it.
  std::vector<int> UseCounts() const;
};

}  // namespace opserve
