// What a correct kernel of a recurrent composite may be off by.
#pragma once

#include <span>
#include <vector>

#include "kernels/diagnosis/oracle.h"

namespace opserve::diagnosis {

// As CompositeErrorBounds. A recurrence may damp an error or magnify it, so this measures how far
// the results move when the sums of all steps are off at once, with random signs. It costs a few
// runs of the reference, whatever the number of steps.
absl::StatusOr<std::vector<Tensor>> RecurrentErrorBounds(const prim::Composite& composite,
                                                         std::span<const Tensor> inputs,
                                                         std::span<const Tensor> wanted,
                                                         const Oracle& oracle);

}  // namespace opserve::diagnosis
