#include "kernels/compiler/run_keys.h"

#include <algorithm>

#include "kernels/core/seeds.h"
#include "kernels/ops/random_source.h"
#include "kernels/ops/transform/transform.h"

namespace opserve {

TensorType RunKeysType(std::optional<int64_t> slice_count) {
  TensorType type{DType::kUint32, {2, prim::RandomBits::kKeyWords}};
  if (slice_count) type.shape.insert(type.shape.begin(), *slice_count);
  return type;
}

bool Draws(const Stage& stage) {
  return std::ranges::count(stage.boundary.inputs, kRunKeysValue) > 0;
}

bool MayDraw(const Op& op, size_t input_count) {
  const absl::StatusOr<CallSchema> schema = CallSchema::Of(op, input_count);
  return schema.ok() && MayDraw(**schema);
}

bool MayDraw(const Schedule& schedule) {
  return std::ranges::any_of(schedule.calls, [](const Call& call) {
    return call.op != nullptr && MayDraw(*call.op, call.inputs.size());
  });
}

uint64_t SeedOfCall(const NetworkSpec& spec, const Schedule& schedule, const Call& call) {
  const std::vector<std::string>& outputs = spec.nodes[call.node].outputs;
  const uint64_t of_node = outputs.empty() ? 0 : SeedOfNode(0, outputs[0]);
  if (!call.nested) return of_node;
  // The names in a subgraph need not be unique, but the place among the node's calls is.
  const Call* first = std::partition_point(
      schedule.calls.data(), &call, [&](const Call& other) { return other.node != call.node; });
  return MixSeed(of_node + (&call - first));
}

}  // namespace opserve
