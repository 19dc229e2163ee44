#include "kernels/compiler/passes/simplify.h"

#include <absl/container/flat_hash_set.h>

#include "kernels/compiler/passes/rewrite.h"
#include "kernels/ir/key.h"

namespace opserve {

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
    WriteKey(node, writer);
    starts.push_back(keys.size());
    first_equal[value] = *seen.insert(value).first;
  }
  for (Value& output : graph.outputs) output = first_equal[output];
  return Prune(std::move(graph));
}

}  // namespace opserve
