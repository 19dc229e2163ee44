// Convolutions in which the largest pixels of a window add little or nothing to its sum, or whose
// sums are exact though the weights do not look it.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/core/tensor.h"
#include "tests/support/graph_testing.h"

namespace opserve::testing {

struct MisleadingConv {
  std::string_view name;
  Tensor x, weights;
  Tolerance tolerance;  // For the direct method. It is 0 where the sums are exact.
};

// For 3x3 weights with at least two input channels.
std::vector<MisleadingConv> MisleadingConvs(const TensorType& x, const TensorType& weights);

}  // namespace opserve::testing
