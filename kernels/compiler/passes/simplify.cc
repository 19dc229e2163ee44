#include "kernels/compiler/passes/simplify.h"

#include <absl/container/flat_hash_map.h>

#include "kernels/compiler/passes/rewrite.h"

namespace opserve {

Graph Simplify(const Graph& graph) {
  absl::flat_hash_map<std::string, Value> seen;
  std::string key;
  KeyWriter writer(key);
  return Rewrite(graph, [&](Builder& builder, Value, Node node) {
    if (Is<prim::Reshape>(node.primitive)) {
      const Primitive& source = builder.graph()[node.inputs[0]].primitive;
      if (const auto* constant = std::get_if<prim::Constant>(&source)) {
        node.primitive = prim::Constant{Tensor(node.type, constant->tensor.buffer())};
        node.inputs.clear();
      }
    }
    key.clear();
    WriteKey(node, writer);
    const auto [entry, is_new] = seen.try_emplace(key);
    if (is_new) entry->second = builder.Add(std::move(node));
    return entry->second;
  });
}

}  // namespace opserve
