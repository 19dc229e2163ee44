#include "kernels/ir/batching.h"

#include <vector>

#include "kernels/ir/copy_node.h"
#include "kernels/ir/recurrent_composite.h"

namespace opserve {
namespace {

// Runs `node` once per slice, and stacks each of its results.
absl::StatusOr<Values> Unroll(Builder& builder, const Node& node, std::span<const Batched> inputs,
                              int64_t count) {
  const int64_t nodes_each = 2 * (std::ssize(inputs) + std::ssize(node.extra_types) + 1);
  if (builder.graph().size() + count * nodes_each > kMaxUnrolledNodes) {
    return Error(
        Reason::kLimitExceeded,
        "vmap: {} runs once per slice here, and {} slices pass the fixed limit of {} nodes",
        NameOf(node.primitive), count, kMaxUnrolledNodes);
  }
  std::vector<Values> parts(1 + node.extra_types.size());
  for (int64_t i = 0; i < count; ++i) {
    Node slice = node;
    for (size_t j = 0; j < inputs.size(); ++j) {
      const auto [value, is_mapped] = inputs[j];
      const Dims shape = builder.type(value).shape;
      slice.inputs[j] = is_mapped ? builder.Reshape(builder.Slice(value, 0, i, 1),
                                                    {shape.begin() + 1, shape.end()})
                                  : value;
    }
    auto part = parts.begin();
    for (const Value result : AddWithResults(builder, std::move(slice))) {
      part++->push_back(builder.ExpandRank(result, builder.type(result).rank() + 1));
    }
  }
  Values stacked;
  for (Values& part : parts) stacked.push_back(builder.Concat(std::move(part), 0));
  return stacked;
}

// Treats the slices as more sequences, unless they have weights of their own or share a range.
std::optional<Values> FoldIntoSequences(Builder& builder, Node node, const Recurrence& recurrence,
                                        std::span<const Batched> inputs, int64_t count) {
  using enum Recurrence::Input;
  if (recurrence.Has(kScales)) return std::nullopt;
  for (const Recurrence::Input shared : {kWeights, kPeepholes, kResetBias}) {
    if (recurrence.Has(shared) && inputs[composites::PositionOf(shared, recurrence)].is_mapped) {
      return std::nullopt;
    }
  }
  const int64_t batch = node.type.dim(1);
  for (const Recurrence::Input own : {kProducts, kHidden, kCell, kLengths}) {
    if (!recurrence.Has(own)) continue;
    const int position = composites::PositionOf(own, recurrence), axis = own == kLengths ? 0 : 1;
    const Value stacked = Stack(builder, inputs[position], count);
    Dims shape = builder.type(stacked).WithDim(1 + axis, count * batch).shape;
    shape.erase(shape.begin());
    node.inputs[position] = builder.Reshape(builder.MoveAxis(stacked, 0, axis), std::move(shape));
  }
  node.type.shape[1] = count * batch;
  for (TensorType& type : node.extra_types) type.shape[1] = count * batch;
  Values results = AddWithResults(builder, std::move(node));
  for (Value& result : results) {
    Dims shape = builder.type(result).WithDim(1, batch).shape;
    shape.insert(shape.begin() + 1, count);
    result = builder.MoveAxis(builder.Reshape(result, std::move(shape)), 1, 0);
  }
  return results;
}

}  // namespace

absl::StatusOr<Values> Batch(Builder& builder, const Node& node, std::span<const Batched> inputs,
                             int64_t count, bool use_rules) {
  Node stacked = node;
  stacked.type = Stacked(node.type, count);
  for (TensorType& type : stacked.extra_types) {
    type = Stacked(type, count);
    RETURN_IF_ERROR(CheckSizeFits(type));
  }
  const std::optional<Recurrence> recurrence = composites::RecurrenceOf(node.primitive);
  // Builder makes work on no slices a constant.
  if (count == 0 || (use_rules && Is<prim::Composite>(node.primitive) && !recurrence)) {
    return AddWithResults(builder, std::move(stacked));
  }
  // With several results, each is a factorisation of its one input.
  if (use_rules && Is<prim::LinearAlgebra>(node.primitive) && !node.extra_types.empty()) {
    return AddWithResults(builder, std::move(stacked));
  }
  if (use_rules && recurrence) {
    std::optional<Values> results = FoldIntoSequences(builder, node, *recurrence, inputs, count);
    if (results) return *std::move(results);
  }
  if (use_rules) {
    if (const std::optional<Value> result = ApplyBatchingRule(builder, node, inputs, count)) {
      return Values{*result};
    }
  }
  return Unroll(builder, node, inputs, count);
}

}  // namespace opserve
