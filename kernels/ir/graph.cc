#include "kernels/ir/graph.h"

#include "kernels/ir/key.h"

namespace opserve {

void WriteKey(const Node& node, KeyWriter& writer) {
  WriteKey(node.primitive, writer);
  writer.Write(node.inputs, node.type, node.extra_types);
}

std::vector<int> Graph::UseCounts() const {
  std::vector<int> counts(nodes.size());
  for (const Node& node : nodes) {
    for (const Value input : node.inputs) ++counts[input];
  }
  for (const Value output : outputs) ++counts[output];
  return counts;
}

}  // namespace opserve
