#include "kernels/compiler/passes/merge_gathers.h"

#include <algorithm>

#include "kernels/compiler/passes/inline_composites.h"
#include "kernels/compiler/passes/rewrite.h"
#include "kernels/ir/indexing_composites.h"

namespace opserve {
namespace {

const prim::Gather* AsGatherByInt64(const Graph& graph, const Node& node) {
  const auto* gather = std::get_if<prim::Gather>(&node.primitive);
  return gather != nullptr && graph[node.inputs[1]].type.dtype == DType::kInt64 ? gather : nullptr;
}

prim::Composite GatherOn(const Dims& axes) {
  return {std::string(composites::kGatherAxes),
          {axes.begin(), axes.end()},
          [axes](Builder& builder, std::span<const Value> inputs) {
            Value x = inputs[0];
            for (size_t i = axes.size(); i-- > 0;)
              x = builder.Gather(x, inputs[1 + i], static_cast<int>(axes[i]));
            return Values{x};
          }};
}

}  // namespace

Graph MergeGathers(Graph graph, const Backend& backend) {
  const std::vector<int> uses = graph.UseCounts();
  CompositeClaims claims(backend);
  std::vector<bool> is_merged(graph.size());
  for (Value last = graph.size() - 1; last >= 0; --last) {
    if (is_merged[last] || AsGatherByInt64(graph, graph[last]) == nullptr) continue;
    Node merged = graph[last];
    merged.inputs = {last};
    Dims axes;
    Values chain;
    for (Value value = last;
         value == last || (uses[value] == 1 && graph[value].origins == merged.origins);
         value = merged.inputs[0]) {
      const prim::Gather* gather = AsGatherByInt64(graph, graph[value]);
      if (gather == nullptr || std::ranges::count(axes, gather->axis) > 0) break;
      axes.push_back(gather->axis);
      chain.push_back(value);
      merged.inputs[0] = graph[value].inputs[0];
      merged.inputs.push_back(graph[value].inputs[1]);
    }
    merged.primitive = GatherOn(axes);
    if (chain.size() < 2 || !claims.HasKernelFor(graph, merged)) continue;
    graph.nodes[last] = std::move(merged);
    for (const Value value : chain) is_merged[value] = true;
  }
  return std::ranges::count(is_merged, true) > 0 ? Prune(std::move(graph)) : std::move(graph);
}

}  // namespace opserve
