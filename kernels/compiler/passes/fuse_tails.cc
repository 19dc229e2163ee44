#include "kernels/compiler/passes/fuse_tails.h"

#include <algorithm>

#include "kernels/compiler/passes/inline_composites.h"
#include "kernels/compiler/passes/rewrite.h"
#include "kernels/ir/fused_product.h"

namespace opserve {
namespace {

bool HasByteOperands(const Graph& graph, const Node& product) {
  return product.inputs.size() == 2 && std::ranges::all_of(product.inputs, [&](Value input) {
           return ByteSize(graph[input].type.dtype) == 1;
         });
}

// Float sums differ between kernels, and `compare` can follow that through no more than a factor.
bool IsGated(const Node& product, const Node& map) {
  const Program& program = std::get<prim::Map>(map.primitive).program;
  return Is<prim::MatMul>(product.primitive) && product.type.dtype == DType::kFloat32 &&
         map.inputs.size() == 2 && program.instructions.size() == 3 &&
         program.instructions.back().opcode == Opcode::kMul;
}

bool VariesAlongAllRowsOrNone(const TensorType& operand, const TensorType& sums, int column_axis) {
  const int64_t rows = operand.WithDim(column_axis, 1).element_count();
  return rows == 1 || rows == sums.WithDim(column_axis, 1).element_count();
}

std::optional<Node> Fused(const Graph& graph, Value sums, const Node& map) {
  const Node& product = graph[sums];
  if (!Is<prim::Map>(map.primitive) || map.type.shape != product.type.shape ||
      !(HasByteOperands(graph, product) || IsGated(product, map))) {
    return std::nullopt;
  }
  Values inputs = product.inputs;
  const composites::FusedProduct fused{product.primitive, WithFirstInput(map, sums, inputs)};
  for (const Value operand : map.inputs) {
    const int axis = fused.column_axis(map.type.rank());
    if (!VariesAlongAllRowsOrNone(graph[operand].type, product.type, axis)) return std::nullopt;
  }
  return Node{fused.ToComposite(), std::move(inputs), map.type,
              MergeOrigins(product.origins, map.origins)};
}

}  // namespace

Graph FuseTails(Graph graph, const Backend& backend) {
  const std::vector<std::optional<Value>> readers = FindSoleReaders(graph);
  CompositeClaims claims(backend);
  bool has_fused = false;
  // From the last back, so that a Map of two products joins the one that is computed later.
  for (Value value = graph.size() - 1; value >= 0; --value) {
    const std::optional<Value> reader = readers[value];
    if (!reader || !Is<prim::Conv, prim::MatMul>(graph[value].primitive)) continue;
    std::optional<Node> fused = Fused(graph, value, graph[*reader]);
    if (!fused || !claims.HasKernelFor(graph, *fused)) continue;
    graph.nodes[*reader] = *std::move(fused);
    has_fused = true;
  }
  return has_fused ? Prune(std::move(graph)) : std::move(graph);
}

}  // namespace opserve
