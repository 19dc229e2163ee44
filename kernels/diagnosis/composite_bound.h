// What a correct kernel of a composite may be off by. It follows from the body, so a new composite
// needs nothing here unless its contract leaves values open.
#pragma once

#include <span>
#include <vector>

#include "kernels/diagnosis/oracle.h"
#include "kernels/diagnosis/rounding.h"

namespace opserve::diagnosis {

// For a result of `dtype`, where nothing cancels and no sum is long.
Allowance CompositeAllowance(DType dtype);

// For Allowance::error_bound, one for each of the reference's results `wanted`: how far they move
// when each sum and each approximation in the body is off by as much as it could be in a step of
// its own. It costs a run of the body for each of those.
absl::StatusOr<std::vector<Tensor>> CompositeErrorBounds(const prim::Composite& composite,
                                                         std::span<const Tensor> inputs,
                                                         std::span<const Tensor> wanted,
                                                         const NumericsFlags& flags,
                                                         const Oracle& oracle);

}  // namespace opserve::diagnosis
