// Cuts a finding out of its network, as a test.
#pragma once

#include <vector>

#include "kernels/diagnosis/comparison.h"

namespace opserve::diagnosis {

struct Reproducer {
  NetworkSpec network;
  std::vector<Tensor> inputs, expected;  // The reference's, in the network's order.
  RunOptions options;
  Tolerance tolerance;
  bool fails = false;
};

// For the first finding. It holds the finding's nodes, and as few of those before them as it takes
// to fail: they decide the layouts, and so the kernels.
absl::StatusOr<Reproducer> Reproduce(const Subject& subject, const Comparison& comparison);

}  // namespace opserve::diagnosis
