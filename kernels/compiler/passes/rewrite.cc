#include "kernels/compiler/passes/rewrite.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <iterator>

namespace opserve {

Graph Rewrite(const Graph& graph, absl::FunctionRef<Value(Builder&, Value, Node)> rewrite) {
  Builder builder(graph.input_types);
  Values replacements;
  replacements.reserve(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    Node node = graph[value];
    for (Value& input : node.inputs) input = replacements[input];
    builder.SetOrigins(node.origins);
    replacements.push_back(rewrite(builder, value, std::move(node)));
  }
  Values outputs = graph.outputs;
  for (Value& output : outputs) output = replacements[output];
  return Extract(builder.graph(), std::move(outputs));
}

Graph Extract(const Graph& graph, Values outputs) {
  absl::flat_hash_map<Value, Value> renumbered;
  Values needed;
  const auto need = [&](Value value) {
    if (renumbered.try_emplace(value).second) needed.push_back(value);
  };
  std::ranges::for_each(outputs, need);
  for (size_t next = 0; next < needed.size();)
    std::ranges::for_each(graph[needed[next++]].inputs, need);
  std::ranges::sort(needed);

  Graph part{graph.input_types, {}, std::move(outputs)};
  for (const Value value : needed) {
    renumbered[value] = part.size();
    for (Value& input : part.nodes.emplace_back(graph[value]).inputs) input = renumbered[input];
  }
  for (Value& output : part.outputs) output = renumbered[output];
  return part;
}

std::vector<bool> FindConstants(const Graph& graph) {
  std::vector<bool> constant;
  constant.reserve(graph.size());
  for (const Node& node : graph.nodes) {
    constant.push_back(!Is<prim::Input>(node.primitive) &&
                       std::ranges::all_of(node.inputs, [&](Value v) { return constant[v]; }));
  }
  return constant;
}

Origins MergeOrigins(const Origins& a, const Origins& b) {
  Origins merged;
  std::ranges::set_union(a, b, std::back_inserter(merged));
  return merged;
}

}  // namespace opserve
