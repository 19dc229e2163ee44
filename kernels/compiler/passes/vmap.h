// vmap: turns the graph of one slice into the graph of all slices, stacked.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/core/network_spec.h"
#include "kernels/ir/batching.h"

namespace opserve {

// A Vmap, checked against the types of whole inputs.
struct Slicing {
  static absl::StatusOr<Slicing> Of(const Vmap& vmap, std::span<const TensorType> inputs);

  int64_t count = 0;
  Types slice_types;
  std::vector<std::optional<int>> in_axes;  // Not negative.
};

enum class Batching {
  // Each primitive takes all slices at once where it can.
  kByRule,
  // Each runs once per slice, which checks the rules. Past kMaxUnrolledNodes, the rules apply.
  kByLoop,
};

// The inputs of a graph of all slices.
struct MappedInputs {
  int64_t count = 0;
  Types types;
  std::vector<std::optional<int>> axes;
};

// For each value of a slice's graph, a mapped input that it depends on, if there is one.
std::vector<std::optional<int>> MappedSources(const Graph& slice, const MappedInputs& inputs);

// A composite that cannot take all slices as more rows must be mapped through its body.
Graph InlineUnbatchable(Graph slice, const MappedInputs& inputs);

// The axis of a stacked output, as `out_axes` gives it.
absl::StatusOr<int> OutputAxis(std::span<const int64_t> out_axes, size_t output,
                               size_t output_count, const TensorType& stacked);

// After InlineUnbatchable. With no `out_axes`, outputs that depend on a mapped input are stacked on
// their first axis, and the others stay as they are.
absl::StatusOr<Graph> ApplyVmap(Graph slice, const MappedInputs& inputs, Batching batching,
                                std::optional<std::span<const int64_t>> out_axes);

}  // namespace opserve
