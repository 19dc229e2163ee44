// Says when the constants that follow a convolution or a product may be regrouped: a scale into its
// weights, or a shift into its bias. It goes by their values, so that nothing overflows, underflows
// or cancels that would not as the network is written. The input is unknown, so no weight may grow.
#pragma once

#include <span>
#include <vector>

#include "kernels/core/tensor.h"
#include "kernels/ir/filter_summary.h"

namespace opserve {

// Whether it leaves the terms most of their bits in a library that starts its sums from the bias.
bool IsModestBias(std::span<const double> bias);

// Follows the weights and the bias of one node, as they are regrouped. Vectors have an element for
// each output channel.
class Regrouping {
 public:
  // float32 or float64 weights on the host, whose filters lie along the first axis or the last.
  // They may be a stand-in. Large ones are read only once, however many plans are compiled.
  static absl::StatusOr<Regrouping> Of(const Tensor& weights, bool filters_are_columns);

  // Each says whether it is safe, and only then takes it into account.
  bool Scale(std::span<const double> factors);
  bool Shift(std::span<const double> amounts);

  // For a first bias, which regroups nothing.
  void SetBias(std::span<const double> bias);

 private:
  struct Channel {
    FilterSummary filter;  // Of the weights as they are written.
    double gain = 1, bias = 0;
  };

  bool IsOrdinary(const Channel& channel) const;

  double smallest_ = 0, largest_ = 0;  // The dtype's normal range.
  std::vector<Channel> channels_;
};

}  // namespace opserve
