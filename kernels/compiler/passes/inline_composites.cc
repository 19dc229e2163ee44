#include "kernels/compiler/passes/inline_composites.h"

#include <absl/container/flat_hash_map.h>
#include <absl/log/check.h>

#include <algorithm>

#include "kernels/compiler/passes/rewrite.h"
#include "kernels/ir/key.h"
#include "kernels/ir/recurrent_composite.h"

namespace opserve {
namespace {

bool MayBeInlined(const Node& node) {
  return Is<prim::Composite>(node.primitive) && !composites::IsRecurrent(node.primitive);
}

KernelRequest RowMajorRequest(const Graph& graph, const Node& node) {
  KernelRequest request{.primitive = node.primitive, .output = Layout::RowMajor(node.type)};
  for (const Value input : node.inputs) {
    request.inputs.push_back(Layout::RowMajor(graph[input].type));
  }
  request.is_constant.resize(node.inputs.size());
  for (const TensorType& type : node.extra_types) {
    request.extra_outputs.push_back(Layout::RowMajor(type));
  }
  return request;
}

}  // namespace

bool CompositeClaims::HasKernelFor(const Graph& graph, const Node& node) {
  std::string key;
  KeyWriter writer(key);
  WriteKey(node.primitive, writer);
  writer.Write(node.extra_types);
  for (const Value input : node.inputs) writer.Write(graph[input].type);
  const auto [answer, is_new] = answers_.try_emplace(std::move(key));
  if (is_new) answer->second = backend_.Prepare(RowMajorRequest(graph, node)).ok();
  return answer->second;
}

Graph InlineComposites(Graph graph, absl::FunctionRef<KeepsComposite(const Graph&)> policy_for) {
  if (std::ranges::none_of(graph.nodes, MayBeInlined)) return graph;
  const KeepsComposite keeps = policy_for(graph);
  std::vector<bool> is_inlined(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    is_inlined[value] = MayBeInlined(graph[value]) && !keeps(graph[value]);
  }
  if (std::ranges::count(is_inlined, true) == 0) return graph;

  absl::flat_hash_map<Value, Values> results;  // Of each inlined node, by its old value.
  Graph inlined = Rewrite(graph, [&](Builder& builder, Value value, Node node) {
    if (const auto* result = std::get_if<prim::Result>(&node.primitive)) {
      const auto found = results.find(graph[value].inputs[0]);
      if (found != results.end()) return found->second[result->index];
    }
    if (!is_inlined[value]) return builder.Add(std::move(node));
    const Values& made = results[value] =
        std::get<prim::Composite>(node.primitive).body(builder, node.inputs);
    CHECK(made.size() > node.extra_types.size() && builder.type(made[0]) == node.type);
    return made[0];
  });
  return InlineComposites(Prune(std::move(inlined)), policy_for);
}

Graph InlineComposites(Graph graph, const Backend& backend) {
  CompositeClaims claims(backend);
  return InlineComposites(std::move(graph), [&](const Graph& whole) -> KeepsComposite {
    return std::bind_front(&CompositeClaims::HasKernelFor, &claims, std::cref(whole));
  });
}

}  // namespace opserve
