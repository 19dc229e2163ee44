#include "kernels/compiler/passes/sign_operands.h"

#include <algorithm>

#include "kernels/compiler/passes/rewrite.h"
#include "kernels/ops/lib/quantize.h"

namespace opserve {
namespace {

using ops::Expr;

// The same numbers, as int8 less a zero point.
std::pair<Expr, std::optional<Expr>> Signed(Expr bytes) {
  if (bytes.dtype() == DType::kInt8) return {bytes, std::nullopt};
  const Expr shifted = bytes.Apply(Opcode::kBitXor, 0x80).Cast(DType::kInt8);
  return {shifted, shifted.Scalar(INT8_MIN)};
}

}  // namespace

Graph SignOperands(Graph graph) {
  const auto has_unsigned_bytes = [&](const Node& node) {
    if (!Is<prim::MatMul>(node.primitive) || node.type.dtype != DType::kInt32 ||
        node.inputs.size() != 2)
      return false;
    const DType a = graph[node.inputs[0]].type.dtype, b = graph[node.inputs[1]].type.dtype;
    return ByteSize(a) == 1 && ByteSize(b) == 1 && (a == DType::kUint8 || b == DType::kUint8);
  };
  if (std::ranges::none_of(graph.nodes, has_unsigned_bytes)) return graph;
  return Rewrite(graph, [&](Builder& builder, Value value, Node node) {
    if (!has_unsigned_bytes(graph[value])) return builder.Add(std::move(node));
    const auto [a, a_zero_point] = Signed({builder, node.inputs[0]});
    const auto [b, b_zero_point] = Signed({builder, node.inputs[1]});
    return ops::IntegerMatMul(a, a_zero_point, b, b_zero_point).value();
  });
}

}  // namespace opserve
