// A computation on tensors of known shapes.
#pragma once

#include <vector>

#include "kernels/ir/primitive.h"

namespace opserve {

struct Node {
  Primitive primitive;
  Values inputs;
  TensorType type;
  Origins origins;
  Types extra_types;  // Of its results after the first, which prim::Result reads.
};

// Equal keys mean that two nodes of one graph compute the same thing.
void WriteKey(const Node& node, KeyWriter& writer);

struct Graph {
  std::vector<TensorType> input_types;  // By prim::Input::index.
  std::vector<Node> nodes;              // Each comes after its inputs.
  Values outputs;

  Value size() const { return static_cast<Value>(nodes.size()); }
  const Node& operator[](Value value) const { return nodes[value]; }

  // For each value, how many times nodes and the outputs name it.
  std::vector<int> UseCounts() const;
};

}  // namespace opserve
