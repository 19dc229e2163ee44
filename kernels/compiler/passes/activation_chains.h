// Finds the Maps after a convolution or a matmul that together can be its activation, such as the
// five in which exporters spell GELU.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/ir/graph.h"

namespace opserve {

struct ActivationChain {
  Value sum;  // What it starts from.
  Program program;
  Origins origins;
};

// It is shown the values of a graph in ascending order.
class ActivationChains {
 public:
  // `uses` are the graph's UseCounts(). Both outlive it.
  ActivationChains(const Graph& graph, std::span<const int> uses);

  // Notes that a convolution or a matmul with no activation computes `value`.
  void AddSum(Value value) { sums_[value] = value; }

  // The chain that ends at `value`, if there is one. Its Maps read only each other, scalar
  // constants and the sum, and nothing else reads the sum or any but the last of them.
  std::optional<ActivationChain> EndingAt(Value value);

 private:
  static constexpr Value kNone = -1;

  Value SumBehind(const Node& node) const;

  const Graph& graph_;
  std::span<const int> uses_;
  // By value: the one sum that it is a function of, or kNone.
  std::vector<Value> sums_;
  // By value: whether it must be in memory anyway. If not, FuseMaps does better with its chain.
  std::vector<bool> is_stored_;
};

}  // namespace opserve
