#include "kernels/compiler/passes/vmap.h"

#include "kernels/compiler/passes/batching_rules.h"
#include "kernels/compiler/passes/rewrite.h"

namespace opserve {
namespace {

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return WithContext(Error(Reason::kInvalidVmap, format, std::forward<Args>(args)...), "vmap");
}

absl::StatusOr<int> ResolveAxis(std::string_view field, size_t index, int64_t axis,
                                const TensorType& type) {
  if (axis < -type.rank() || axis >= type.rank()) {
    return Invalid("{}[{}] must be an axis of {}, got {}", field, index, type, axis);
  }
  return static_cast<int>(axis < 0 ? axis + type.rank() : axis);
}

// Runs `node` once per slice, and stacks the results.
absl::StatusOr<Value> Unroll(Builder& builder, const Node& node, std::span<const Batched> inputs,
                             int64_t count) {
  if (builder.graph().size() + count * (2 * std::ssize(inputs) + 2) > kMaxUnrolledNodes) {
    return Error(
        Reason::kLimitExceeded,
        "vmap: {} runs once per slice here, and {} slices pass the fixed limit of {} nodes",
        NameOf(node.primitive), count, kMaxUnrolledNodes);
  }
  Values results;
  for (int64_t i = 0; i < count; ++i) {
    Node slice = node;
    for (size_t j = 0; j < inputs.size(); ++j) {
      const auto [value, is_mapped] = inputs[j];
      const Dims shape = builder.type(value).shape;
      slice.inputs[j] = is_mapped ? builder.Reshape(builder.Slice(value, 0, i, 1),
                                                    {shape.begin() + 1, shape.end()})
                                  : value;
    }
    results.push_back(builder.ExpandRank(builder.Add(std::move(slice)), node.type.rank() + 1));
  }
  return builder.Concat(std::move(results), 0);
}

bool FitsUnrolled(const Graph& graph, int64_t count) {
  int64_t per_slice = 0;
  for (const Node& node : graph.nodes) per_slice += 2 * std::ssize(node.inputs) + 4;
  return count <= kMaxUnrolledNodes / std::max<int64_t>(per_slice, 1);
}

}  // namespace

absl::StatusOr<Slicing> Slicing::Of(const Vmap& vmap, std::span<const TensorType> inputs) {
  if (vmap.in_axes.size() != inputs.size()) {
    return Invalid("in_axes needs one entry for each of the {} inputs, got {}", inputs.size(),
                   vmap.in_axes.size());
  }
  if (vmap.axis_size.value_or(0) < 0) return Invalid("axis_size is negative: {}", *vmap.axis_size);
  Slicing slicing{.whole_types = {inputs.begin(), inputs.end()}, .out_axes = vmap.out_axes};
  std::optional<int64_t> count = vmap.axis_size;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Dims& shape = slicing.slice_types.emplace_back(inputs[i]).shape;
    std::optional<int>& axis = slicing.in_axes.emplace_back();
    if (!vmap.in_axes[i]) continue;
    ASSIGN_OR_RETURN(axis, ResolveAxis("in_axes", i, *vmap.in_axes[i], inputs[i]));
    if (count && *count != shape[*axis]) {
      return Invalid("the axes of in_axes must have one size, got {}, and {} on axis {} of {}",
                     *count, shape[*axis], *axis, inputs[i]);
    }
    count = shape[*axis];
    shape.erase(shape.begin() + *axis);
  }
  if (!count) return Invalid("in_axes must map at least one input");
  slicing.count = *count;
  return slicing;
}

absl::StatusOr<Graph> ApplyVmap(const Graph& slice_graph, const Slicing& slicing,
                                Batching batching) {
  if (slicing.out_axes.size() != slice_graph.outputs.size()) {
    return Invalid("out_axes needs one entry for each of the {} outputs, got {}",
                   slice_graph.outputs.size(), slicing.out_axes.size());
  }
  const bool use_rules = batching == Batching::kByRule || !FitsUnrolled(slice_graph, slicing.count);
  Builder builder(slicing.whole_types);
  std::vector<Batched> values;
  for (Node node : slice_graph.nodes) {
    builder.SetOrigins(node.origins);
    const TensorType stacked = Stacked(node.type, slicing.count);
    RETURN_IF_ERROR(CheckSizeFits(stacked));
    std::vector<Batched> inputs;
    bool is_mapped = false;
    for (Value& input : node.inputs) {
      is_mapped |= inputs.emplace_back(values[input]).is_mapped;
      input = inputs.back().value;
    }

    if (const auto* input = std::get_if<prim::Input>(&node.primitive)) {
      const Value whole = builder.Add(*input, {}, slicing.whole_types[input->index]);
      const std::optional<int> axis = slicing.in_axes[input->index];
      values.push_back({axis ? builder.MoveAxis(whole, *axis, 0) : whole, axis.has_value()});
    } else if (!is_mapped) {
      values.push_back({builder.Add(std::move(node)), false});
    } else if (slicing.count == 0) {
      values.push_back({builder.Constant(stacked, {}), true});
    } else {
      std::optional<Value> result;
      if (use_rules) result = ApplyBatchingRule(builder, node, inputs, slicing.count);
      if (!result) {
        ASSIGN_OR_RETURN(result, Unroll(builder, node, inputs, slicing.count));
      }
      values.push_back({*result, true});
    }
  }

  Values outputs;
  for (size_t i = 0; i < slice_graph.outputs.size(); ++i) {
    const Value stacked = Stack(builder, values[slice_graph.outputs[i]], slicing.count);
    RETURN_IF_ERROR(ValidateType(builder.type(stacked)));
    ASSIGN_OR_RETURN(const int axis,
                     ResolveAxis("out_axes", i, slicing.out_axes[i], builder.type(stacked)));
    outputs.push_back(builder.MoveAxis(stacked, 0, axis));
  }
  return Extract(builder.graph(), std::move(outputs));
}

}  // namespace opserve
