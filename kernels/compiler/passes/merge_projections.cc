#include "kernels/compiler/passes/merge_projections.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

#include "kernels/compiler/passes/rewrite.h"

namespace opserve {
namespace {

constexpr size_t kMaxSteps = 8;
constexpr size_t kMaxMerged = 8;
// Larger products fill a GPU by themselves, and merged they might pass what its kernels can index.
constexpr int64_t kMaxElements = int64_t{1} << 27;
// Each slice then starts at a whole vector.
constexpr int64_t kColumnMultiple = 8;

// The nodes from `value` back to a constant, if each only views or casts the next.
Values StepsFromConstant(const Graph& graph, Value value) {
  Values steps = {value};
  while (!Is<prim::Constant>(graph[value].primitive)) {
    const Node& node = graph[value];
    const bool is_step =
        Is<prim::Reshape, prim::Transpose>(node.primitive) || SoleOperation(node) == Opcode::kCast;
    if (!is_step || steps.size() == kMaxSteps) return {};
    steps.push_back(value = node.inputs[0]);
  }
  return steps;
}

// A later projection's constants may not be in the new graph yet.
Value CopyConstant(const Graph& graph, Value value, Builder& builder) {
  Values inputs;
  for (const Value step : std::views::reverse(StepsFromConstant(graph, value))) {
    inputs = {builder.Add(graph[step].primitive, inputs, graph[step].type)};
  }
  return inputs[0];
}

bool IsProjection(const Graph& graph, const Node& node) {
  const auto* matmul = std::get_if<prim::MatMul>(&node.primitive);
  if (matmul == nullptr || matmul->epilogue.residual || matmul->epilogue.is_activated())
    return false;
  const TensorType& weights = graph[node.inputs[1]].type;
  return std::max(weights.element_count(), node.type.element_count()) <= kMaxElements &&
         weights.dim(-1) % kColumnMultiple == 0 &&
         weights.element_count() == weights.dim(-2) * weights.dim(-1) &&
         std::ranges::none_of(std::span(node.inputs).subspan(1),
                              [&](Value input) { return StepsFromConstant(graph, input).empty(); });
}

// The matmul of `x` that does the work of all `members`.
Value AddMerged(const Graph& graph, const Values& members, Value x, Builder& builder) {
  Origins origins;
  for (const Value member : members) origins = MergeOrigins(origins, graph[member].origins);
  builder.SetOrigins(std::move(origins));
  const Node& first = graph[members[0]];
  Values inputs = {x};
  for (size_t input = 1; input < first.inputs.size(); ++input) {
    Values parts;
    for (const Value member : members)
      parts.push_back(CopyConstant(graph, graph[member].inputs[input], builder));
    inputs.push_back(builder.Concat(parts, builder.type(parts[0]).rank() - 1));
  }
  return builder.Add(first.primitive, inputs,
                     first.type.WithDim(-1, builder.type(inputs[1]).dim(-1)));
}

}  // namespace

Graph MergeProjections(Graph graph) {
  // By the shared tensor, the number of inputs, and the dtypes of the weights and the result.
  std::map<std::tuple<Value, size_t, DType, DType>, Values> groups;
  for (Value value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    // An output would have to be copied out of the merged result.
    if (!IsProjection(graph, node) || std::ranges::count(graph.outputs, value) > 0) continue;
    Values& members = groups[{node.inputs[0], node.inputs.size(), graph[node.inputs[1]].type.dtype,
                              node.type.dtype}];
    if (members.size() < kMaxMerged) members.push_back(value);
  }
  std::erase_if(groups, [](const auto& group) { return group.second.size() < 2; });
  if (groups.empty()) return graph;

  std::map<Value, const Values*> by_first_member;
  for (const auto& [key, members] : groups) by_first_member[members[0]] = &members;
  std::map<Value, Value> slices;
  return Prune(Rewrite(graph, [&](Builder& builder, Value value, Node node) {
    if (const auto found = by_first_member.find(value); found != by_first_member.end()) {
      const Value merged = AddMerged(graph, *found->second, node.inputs[0], builder);
      for (int64_t start = 0; const Value member : *found->second) {
        const TensorType& type = graph[member].type;
        builder.SetOrigins(graph[member].origins);
        slices[member] = builder.Slice(merged, type.rank() - 1, start, type.dim(-1));
        start += type.dim(-1);
      }
    }
    const auto slice = slices.find(value);
    return slice != slices.end() ? slice->second : builder.Add(std::move(node));
  }));
}

}  // namespace opserve
