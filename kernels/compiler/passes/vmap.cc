#include "kernels/compiler/passes/vmap.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "kernels/compiler/passes/inline_composites.h"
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
  Slicing slicing;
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

std::vector<std::optional<int>> MappedSources(const Graph& slice, const MappedInputs& inputs) {
  std::vector<std::optional<int>> sources(slice.size());
  for (Value value = 0; value < slice.size(); ++value) {
    const auto* input = std::get_if<prim::Input>(&slice[value].primitive);
    if (input != nullptr && inputs.axes[input->index]) sources[value] = input->index;
    for (const Value operand : slice[value].inputs) {
      if (!sources[value]) sources[value] = sources[operand];
    }
  }
  return sources;
}

Graph InlineUnbatchable(Graph slice, const MappedInputs& inputs) {
  return InlineComposites(std::move(slice), [&](const Graph& graph) -> KeepsComposite {
    return [sources = MappedSources(graph, inputs)](const Node& node) {
      const bool is_rowwise = std::get<prim::Composite>(node.primitive).is_rowwise;
      return std::ranges::none_of(std::span(node.inputs).subspan(is_rowwise),
                                  [&](Value input) { return sources[input].has_value(); });
    };
  });
}

absl::StatusOr<int> OutputAxis(std::span<const int64_t> out_axes, size_t output,
                               size_t output_count, const TensorType& stacked) {
  if (out_axes.size() != output_count) {
    return Invalid("out_axes needs one entry for each of the {} outputs, got {}", output_count,
                   out_axes.size());
  }
  RETURN_IF_ERROR(ValidateType(stacked));
  return ResolveAxis("out_axes", output, out_axes[output], stacked);
}

absl::StatusOr<Graph> ApplyVmap(Graph slice, const MappedInputs& mapped, Batching batching,
                                std::optional<std::span<const int64_t>> out_axes) {
  const bool use_rules = batching == Batching::kByRule || !FitsUnrolled(slice, mapped.count);
  Builder builder(mapped.types);
  std::vector<Batched> values;
  absl::flat_hash_map<Value, Values> several;  // The results of mapped nodes that have several.
  for (Node& node : slice.nodes) {
    builder.SetOrigins(node.origins);
    RETURN_IF_ERROR(CheckSizeFits(Stacked(node.type, mapped.count)));
    if (const auto* result = std::get_if<prim::Result>(&node.primitive);
        result != nullptr && values[node.inputs[0]].is_mapped) {
      values.push_back({several.at(node.inputs[0])[result->index], true});
      continue;
    }
    absl::InlinedVector<Batched, 4> inputs;
    bool is_mapped = false;
    for (Value& input : node.inputs) {
      is_mapped |= inputs.emplace_back(values[input]).is_mapped;
      input = inputs.back().value;
    }

    if (const auto* input = std::get_if<prim::Input>(&node.primitive)) {
      const Value whole = builder.Add(*input, {}, mapped.types[input->index]);
      const std::optional<int> axis = mapped.axes[input->index];
      values.push_back({axis ? builder.MoveAxis(whole, *axis, 0) : whole, axis.has_value()});
    } else if (!is_mapped) {
      values.push_back({builder.Add(std::move(node)), false});
    } else {
      ASSIGN_OR_RETURN(const Values results, Batch(builder, node, inputs, mapped.count, use_rules));
      if (results.size() > 1) several.emplace(static_cast<Value>(values.size()), results);
      values.push_back({results[0], true});
    }
  }

  Values outputs;
  for (size_t i = 0; i < slice.outputs.size(); ++i) {
    const Batched output = values[slice.outputs[i]];
    if (!out_axes) {
      outputs.push_back(output.value);
      continue;
    }
    const Value stacked = Stack(builder, output, mapped.count);
    ASSIGN_OR_RETURN(const int axis,
                     OutputAxis(*out_axes, i, slice.outputs.size(), builder.type(stacked)));
    outputs.push_back(builder.MoveAxis(stacked, 0, axis));
  }
  return Prune(std::move(builder).Finish(std::move(outputs)));
}

}  // namespace opserve
