// vmap: turns the graph of one slice into the graph of all slices, stacked.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/core/network_spec.h"
#include "kernels/ir/graph.h"

namespace opserve {

// A Vmap, checked against the types of whole inputs.
struct Slicing {
  static absl::StatusOr<Slicing> Of(const Vmap& vmap, std::span<const TensorType> inputs);

  int64_t count = 0;
  std::vector<TensorType> whole_types, slice_types;
  std::vector<std::optional<int>> in_axes;  // Not negative.
  std::vector<int64_t> out_axes;            // As given: they depend on the outputs' ranks.
};

enum class Batching {
  // Each primitive takes all slices at once where it can.
  kByRule,
  // Each runs once per slice, which checks the rules. Past kMaxUnrolledNodes, the rules apply.
  kByLoop,
};

inline constexpr int64_t kMaxUnrolledNodes = 100'000;

absl::StatusOr<Graph> ApplyVmap(const Graph& slice_graph, const Slicing& slicing,
                                Batching batching);

}  // namespace opserve
