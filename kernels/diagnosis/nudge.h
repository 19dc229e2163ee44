// How far the rounding of 16-bit floats alone can move a network's outputs.
#pragma once

#include <vector>

#include "kernels/diagnosis/comparison.h"

namespace opserve::diagnosis {

// The outputs under `options` once the subject's 16-bit inputs and parameters are off by a last
// place. None if it has no such values, or does not run with them.
absl::StatusOr<std::vector<Tensor>> NudgedOutputs(const Subject& subject,
                                                  const RunOptions& options);

}  // namespace opserve::diagnosis
