#include "kernels/compiler/passes/fold.h"

#include <algorithm>

#include "kernels/compiler/passes/rewrite.h"

namespace opserve {
namespace {

// A result of up to this many elements is folded whatever its operands.
constexpr int64_t kSmallResult = 4096;
// The same for integers. Exporters work out an index for each token of a batch from shapes alone.
constexpr int64_t kSmallIndices = 65'536;

// Each result is computed from its whole expression, so longer ones would make compiling quadratic.
constexpr int64_t kMaxExpressionNodes = 128;

// Flattening repeated indices, as a Gather does, would copy them in every run.
bool StaysAView(const Graph& graph, const Node& node) {
  const bool flattens_indices = Is<prim::Reshape>(node.primitive) && IsInteger(node.type.dtype) &&
                                Is<prim::Broadcast>(graph[node.inputs[0]].primitive) &&
                                node.type.element_count() <= kSmallIndices;
  return IsView(node.primitive) && !flattens_indices;
}

}  // namespace

std::vector<bool> FindFoldable(const Graph& graph) {
  std::vector<bool> foldable;
  std::vector<int64_t> stored;  // Elements in memory, which a broadcast does not add to.
  std::vector<int64_t> lengths;
  for (const Node& node : graph.nodes) {
    int64_t operands = 0, length = 1;
    for (const Value input : node.inputs) {
      operands += stored[input];
      length += lengths[input];
    }
    lengths.push_back(std::min(length, kMaxExpressionNodes));
    const int64_t count = node.type.element_count();
    stored.push_back(StaysAView(graph, node) ? std::min(count, operands) : count);
    foldable.push_back(
        Is<prim::Constant>(node.primitive) ||
        (TraitsOf(node.primitive).folds && node.extra_types.empty() &&
         length < kMaxExpressionNodes &&
         stored.back() <=
             std::max(operands, IsInteger(node.type.dtype) ? kSmallIndices : kSmallResult) &&
         std::ranges::all_of(node.inputs, [&](Value input) { return foldable[input]; })));
  }
  return foldable;
}

absl::StatusOr<Tensor> EvaluateValue(const Graph& graph, Value value, Evaluate evaluate) {
  if (const auto* constant = std::get_if<prim::Constant>(&graph[value].primitive)) {
    return constant->tensor.WithContents();
  }
  return evaluate(Extract(graph, {value}));
}

absl::StatusOr<Graph> FoldConstants(Graph graph, Evaluate evaluate) {
  const std::vector<bool> foldable = FindFoldable(graph);
  std::vector<bool> needed(graph.size());
  for (const Value output : graph.outputs) needed[output] = true;

  // From the last node back, so that each expression is still whole.
  for (Value value = graph.size() - 1; value >= 0; --value) {
    Node& node = graph.nodes[value];
    if (!needed[value]) continue;
    if (foldable[value] && !node.inputs.empty() && !StaysAView(graph, graph[value])) {
      ASSIGN_OR_RETURN(Tensor result, EvaluateValue(graph, value, evaluate));
      node.primitive = prim::Constant{std::move(result)};
      node.inputs.clear();
    }
    for (const Value input : node.inputs) needed[input] = true;
  }
  AbsorbReshapes(graph);
  return Prune(std::move(graph));
}

}  // namespace opserve
