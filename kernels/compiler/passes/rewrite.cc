#include "kernels/compiler/passes/rewrite.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <iterator>

namespace opserve {

Graph Rewrite(const Graph& graph, absl::FunctionRef<Value(Builder&, Value, Node)> rewrite) {
  Builder builder(graph.input_types);
  builder.Reserve(graph.size() + graph.size() / 4);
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
  return std::move(builder).Finish(std::move(outputs));
}

void AbsorbReshapes(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!Is<prim::Reshape>(node.primitive)) continue;
    if (const auto* constant = std::get_if<prim::Constant>(&graph[node.inputs[0]].primitive)) {
      node.primitive = prim::Constant{Tensor(node.type, constant->tensor.buffer())};
      node.inputs.clear();
    }
  }
}

Graph Prune(Graph graph) {
  constexpr Value kDead = -1;
  std::vector<Value> renumbered(graph.size(), kDead);
  for (const Value output : graph.outputs) renumbered[output] = 0;
  for (Value value = graph.size() - 1; value >= 0; --value) {
    if (renumbered[value] == kDead) continue;
    for (const Value input : graph[value].inputs) renumbered[input] = 0;
  }
  Value kept = 0;
  for (Value value = 0; value < graph.size(); ++value) {
    if (renumbered[value] == kDead) continue;
    if (kept != value) graph.nodes[kept] = std::move(graph.nodes[value]);
    for (Value& input : graph.nodes[kept].inputs) input = renumbered[input];
    renumbered[value] = kept++;
  }
  graph.nodes.erase(graph.nodes.begin() + kept, graph.nodes.end());
  for (Value& output : graph.outputs) output = renumbered[output];
  return graph;
}

Graph Extract(const Graph& graph, Values outputs, const KnownValues& known) {
  absl::flat_hash_map<Value, Value> renumbered;
  Values needed;
  const auto need = [&](Value value) {
    if (renumbered.try_emplace(value).second) needed.push_back(value);
  };
  std::ranges::for_each(outputs, need);
  for (size_t next = 0; next < needed.size();) {
    const Value value = needed[next++];
    const Node& node = graph[value];
    if (!known.contains(value) || !node.extra_types.empty())
      std::ranges::for_each(node.inputs, need);
  }
  std::ranges::sort(needed);

  Graph part{{}, {}, std::move(outputs)};
  part.nodes.reserve(needed.size());
  for (const Value value : needed) {
    renumbered[value] = part.size();
    Node& node = part.nodes.emplace_back(graph[value]);
    if (const auto found = known.find(value); found != known.end() && node.extra_types.empty()) {
      node.primitive = prim::Constant{found->second};
      node.inputs.clear();
    }
    for (Value& input : node.inputs) input = renumbered[input];
  }
  for (Value& output : part.outputs) output = renumbered[output];
  return part;
}

std::vector<std::optional<Value>> FindSoleReaders(const Graph& graph) {
  const std::vector<int> uses = graph.UseCounts();
  std::vector<std::optional<Value>> readers(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    for (const Value input : graph[value].inputs) {
      if (uses[input] == 1) readers[input] = value;
    }
  }
  return readers;
}

std::optional<Opcode> SoleOperation(const Node& node) {
  const auto* map = std::get_if<prim::Map>(&node.primitive);
  if (map == nullptr || map->program.instructions.size() != node.inputs.size() + 1) return {};
  const Opcode opcode = map->program.instructions.back().opcode;
  if (OperandCount(opcode) != std::ssize(node.inputs)) return {};
  return opcode;
}

Program WithFirstInput(const Node& map, Value first, Values& operands) {
  const auto position = static_cast<int>(std::ranges::find(map.inputs, first) - map.inputs.begin());
  Program program = std::get<prim::Map>(map.primitive).program;
  for (Instruction& instruction : program.instructions) {
    if (instruction.opcode != Opcode::kInput || instruction.a > position) continue;
    instruction.a = instruction.a == position ? 0 : instruction.a + 1;
  }
  std::ranges::remove_copy(map.inputs, std::back_inserter(operands), first);
  return program;
}

Origins MergeOrigins(const Origins& a, const Origins& b) {
  Origins merged;
  std::ranges::set_union(a, b, std::back_inserter(merged));
  return merged;
}

}  // namespace opserve
