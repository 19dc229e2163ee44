#include "kernels/ir/graph.h"

namespace opserve {

std::vector<int> Graph::UseCounts() const {
  std::vector<int> counts(nodes.size());
  for (const Node& node : nodes) {
    for (const Value input : node.inputs) ++counts[input];
  }
  for (const Value output : outputs) ++counts[output];
  return counts;
}

}  // namespace opserve
