// What the self-check runs. Sizes leave tails after whole vectors, tiles and blocks.
#pragma once

#include "kernels/backend/cuda_families.h"
#include "kernels/cuda/self_check/memory_image.h"

namespace opserve::cuda {

struct Case {
  Family family;
  KernelRequest request;
  std::vector<Values> inputs;  // Seeded, and exact in their dtypes.
  // All outputs, end to end, for a composite that the reference has no kernel for.
  Values expected;
};

// Some for every family but kGraphs. A family comes after those whose kernels it launches.
std::vector<Case> SelfCheckCases();

}  // namespace opserve::cuda
