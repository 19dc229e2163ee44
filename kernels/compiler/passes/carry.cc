#include "kernels/compiler/passes/carry.h"

#include "kernels/compiler/passes/rewrite.h"

namespace opserve {

Values FindCarried(const Graph& graph, std::span<const Value> read_later) {
  const std::vector<bool> is_constant = FindConstants(graph);
  std::vector<bool> now(graph.size()), later(graph.size());
  for (const Value value : graph.outputs) now[value] = true;
  for (const Value value : read_later) later[value] = true;

  Values carried;
  for (Value value = graph.size() - 1; value >= 0; --value) {
    const Node& node = graph[value];
    const bool is_work = !node.inputs.empty() && !IsView(node.primitive) && !is_constant[value];
    const bool is_carried = is_work && now[value] && later[value];
    if (is_carried) carried.push_back(value);
    for (const Value input : node.inputs) {
      if (now[value]) now[input] = true;
      if (later[value] && !is_carried) later[input] = true;
    }
  }
  return carried;
}

void TakeAsInputs(Graph& graph, std::span<const Value> carried) {
  for (const Value value : carried) {
    Node& node = graph.nodes[value];
    node = {prim::Input{static_cast<int>(graph.input_types.size())}, {}, node.type, {}};
    graph.input_types.push_back(node.type);
  }
}

}  // namespace opserve
