// How each primitive runs on all the slices of a vmap at once.
#pragma once

#include <optional>
#include <span>

#include "kernels/ir/builder.h"

namespace opserve {

struct Batched {
  Value value;
  bool is_mapped;  // If so, the value has an extra first axis that counts the slices.
};

TensorType Stacked(TensorType slice, int64_t count);

// The value with that extra axis, repeated along it if it is not mapped.
Value Stack(Builder& builder, Batched x, int64_t count);

// The stacked results of `node`, at least one of whose inputs is mapped. Empty if no rule applies.
std::optional<Value> ApplyBatchingRule(Builder& builder, const Node& node,
                                       std::span<const Batched> inputs, int64_t count);

}  // namespace opserve
