#include "kernels/ops/transform/nested_lowering.h"

#include <absl/container/btree_set.h>

#include <algorithm>

#include "kernels/ir/copy_node.h"
#include "kernels/ir/recurrent_composite.h"

namespace opserve::ops {
namespace {

constexpr std::string_view kReference = "reference";

}  // namespace

Value NestedLowering::Import(Batched outer) {
  TensorType type = outer_.type(outer.value);
  if (outer.is_mapped) type.shape.erase(type.shape.begin());
  // Ops may choose a cheaper formula for a constant.
  const auto* constant = std::get_if<prim::Constant>(&outer_.graph()[outer.value].primitive);
  const Value value =
      constant != nullptr && !outer.is_mapped ? Constant(constant->tensor) : Input(std::move(type));
  exported_[value] = {outer};
  return value;
}

absl::StatusOr<Batched> NestedLowering::Export(Value value) {
  absl::btree_set<Value> missing;
  for (std::vector<Value> pending = {value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (exported_.contains(next) || !missing.insert(next).second) continue;
    pending.insert(pending.end(), graph()[next].inputs.begin(), graph()[next].inputs.end());
  }
  if (unknown_key_ && missing.contains(*unknown_key_)) {
    return Error(Reason::kInvalidRequest,
                 "the gradient depends on the op's random draws, which cannot be made again; "
                 "MindSpore's random ops take their key as an input, and have a gradient");
  }
  for (const Value each : missing) {
    ASSIGN_OR_RETURN(Results results, ExportNode(graph()[each]));
    exported_[each] = std::move(results);
  }
  return exported_.at(value)[0];
}

absl::StatusOr<NestedLowering::Results> NestedLowering::ExportNode(Node node) {
  // Only a Placeholder has not been imported.
  if (Is<prim::Input>(node.primitive)) return Results{{outer_.Input(node.type), false}};
  if (const auto* result = std::get_if<prim::Result>(&node.primitive)) {
    return Results{exported_.at(node.inputs[0])[result->index]};
  }
  std::vector<Batched> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value input : node.inputs) inputs.push_back(exported_.at(input)[0]);

  Results results;
  if (const auto* composite = std::get_if<prim::Composite>(&node.primitive);
      composite != nullptr && !composites::IsRecurrent(node.primitive) &&
      std::ranges::any_of(std::span(inputs).subspan(composite->is_rowwise), &Batched::is_mapped)) {
    for (const Value result : composite->body(*this, node.inputs)) {
      ASSIGN_OR_RETURN(const Batched exported, Export(result));
      results.push_back(exported);
    }
    return results;
  }

  std::ranges::transform(inputs, node.inputs.begin(), &Batched::value);
  const bool is_mapped = std::ranges::any_of(inputs, &Batched::is_mapped);
  Values values;
  if (is_mapped) {
    RETURN_IF_ERROR(CheckSizeFits(Stacked(node.type, options_.slices)));
    ASSIGN_OR_RETURN(values, Batch(outer_, node, inputs, options_.slices, !LoopsOverSlices()));
  } else if (node.extra_types.empty()) {
    values = {AddAsBuilt(outer_, std::move(node))};
  } else {
    values = AddWithResults(outer_, std::move(node));
  }
  for (const Value value : values) results.push_back({value, is_mapped});
  return results;
}

// So that comparing with the reference tests the batching rules, while that stays cheap.
bool NestedLowering::LoopsOverSlices() const {
  constexpr int64_t kMaxSlices = 64;
  return outer_.backend() == kReference && options_.slices <= kMaxSlices &&
         outer_.graph().size() < kMaxUnrolledNodes / 8 && graph().size() < kMaxUnrolledNodes / 512;
}

absl::StatusOr<Values> NestedLowering::Call(const Op& op, std::span<const Value> inputs) {
  ASSIGN_OR_RETURN(Values outputs, op.Lower(*this, inputs));
  if (graph().size() > kMaxUnrolledNodes) {
    return Error(Reason::kLimitExceeded,
                 "the op that it wraps lowers to {} nodes, and the fixed limit is {}",
                 graph().size(), kMaxUnrolledNodes);
  }
  for (const Node& node : graph().nodes) RETURN_IF_ERROR(CheckSizeFits(node.type));
  if (output_count() == 0 || output_count() == outputs.size()) return outputs;
  return Error(Reason::kInvalidRequest,
               "{} outputs are asked of the op that it wraps, which gives {}", output_count(),
               outputs.size());
}

absl::StatusOr<Tensor> NestedLowering::Known(Value value) {
  ASSIGN_OR_RETURN(const Batched outer, Export(value));
  if (!outer.is_mapped) return outer_.Known(outer.value);
  if (type(value).element_count() == 0) return Tensor::Allocate(type(value));
  return Error(Reason::kInvalidVmap,
               "a shape in it depends on the values of a mapped input, and all slices must have "
               "one shape");
}

absl::StatusOr<Value> NestedLowering::RandomKey(std::optional<double> own_seed) {
  const TensorType type{DType::kUint32, {prim::RandomBits::kKeyWords}};
  // The forward call was another node, with another key.
  if (options_.is_differentiated) return unknown_key_.emplace(Input(type));
  ASSIGN_OR_RETURN(const Value key, RandomKeyFrom(outer_, own_seed));
  return Import({outer_.Add(prim::RandomBits{}, {key}, Stacked(type, options_.slices)), true});
}

// No plugin takes over an op on the reference.
std::string_view NestedLowering::backend() const {
  return options_.is_differentiated && outer_.backend() != kReference ? "" : outer_.backend();
}

}  // namespace opserve::ops
