// The layouts that placement asks kernels for, so that no copy is needed after them.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/backend/layout.h"
#include "kernels/ir/graph.h"

namespace opserve {

bool RepeatsElements(const Layout& layout);

// How the result of a view lies, given its input. Empty for a reshape that strides cannot express.
std::optional<Layout> LayoutOfView(const Node& view, const Layout& base);

class LayoutChoice {
 public:
  // `graph` outlives it.
  explicit LayoutChoice(const Graph& graph);

  // Whether the value becomes an output with no copy if it is written row-major.
  bool is_output_bound(Value value) const { return output_bound_[value]; }

  // Dense. `inputs` are those of the node, as they lie.
  Layout OutputOf(Value value, std::span<const Layout> inputs) const;

 private:
  const Graph& graph_;
  const std::vector<bool> output_bound_, sequence_major_;
};

}  // namespace opserve
