#include "kernels/compiler/passes/simplify.h"

#include <absl/container/flat_hash_set.h>

#include "kernels/compiler/passes/rewrite.h"
#include "kernels/ir/key.h"

namespace opserve {

namespace {

Dims SwapOfLastTwo(int rank) {
  Dims order = Iota(rank);
  if (rank >= 2) std::swap(order.end()[-2], order.back());
  return order;
}

// PyTorch's exporter transposes attention's keys with their batch and heads merged, which no
// strides can express. The matrices are then transposed where they are.
void UnmergeTransposedMatrices(const Graph& graph, Node& split) {
  if (!Is<prim::Reshape>(split.primitive)) return;
  const Node& turned = graph[split.inputs[0]];
  const auto* transpose = std::get_if<prim::Transpose>(&turned.primitive);
  if (transpose == nullptr || transpose->permutation != SwapOfLastTwo(turned.type.rank())) return;
  const Node& merged = graph[turned.inputs[0]];
  if (!Is<prim::Reshape>(merged.primitive)) return;
  const Value source = merged.inputs[0];
  const TensorType& whole = graph[source].type;
  if (whole.rank() < 3 || merged.type.rank() < 2 || whole.dim(-1) != merged.type.dim(-1) ||
      whole.dim(-2) != merged.type.dim(-2) ||
      split.type != whole.WithDim(-1, whole.dim(-2)).WithDim(-2, whole.dim(-1))) {
    return;
  }
  split.primitive = prim::Transpose{SwapOfLastTwo(whole.rank())};
  split.inputs = {source};
}

}  // namespace

Graph Simplify(Graph graph) {
  // The keys lie end to end in one string, which saves an allocation for each.
  std::string keys;
  KeyWriter writer(keys);
  std::vector<size_t> starts = {0};
  starts.reserve(graph.size() + 1);
  AbsorbReshapes(graph);
  const auto key_of = [&](Value value) {
    return std::string_view(keys).substr(starts[value], starts[value + 1] - starts[value]);
  };
  const auto hash = [&](Value value) { return absl::HashOf(key_of(value)); };
  const auto equal = [&](Value a, Value b) { return key_of(a) == key_of(b); };
  absl::flat_hash_set<Value, decltype(hash), decltype(equal)> seen(2 * graph.nodes.size(), hash,
                                                                   equal);
  std::vector<Value> first_equal(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    Node& node = graph.nodes[value];
    for (Value& input : node.inputs) input = first_equal[input];
    UnmergeTransposedMatrices(graph, node);
    WriteKey(node, writer);
    starts.push_back(keys.size());
    first_equal[value] = *seen.insert(value).first;
  }
  for (Value& output : graph.outputs) output = first_equal[output];
  return Prune(std::move(graph));
}

}  // namespace opserve
