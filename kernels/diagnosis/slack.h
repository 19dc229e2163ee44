// What a correct kernel may be off by on these very inputs, beyond its usual allowance: sums that
// cancel, approximations that later instructions magnify, and results that primitives leave open.
// It costs several runs of the reference, so it is only for a step that looks wrong.
#pragma once

#include <span>

#include "kernels/diagnosis/oracle.h"
#include "kernels/diagnosis/rounding.h"

namespace opserve::diagnosis {

// For Allowance::slack. The step has a primitive.
absl::StatusOr<Tensor> SlackOf(const Step& step, std::span<const Tensor> inputs,
                               const Liberties& liberties, const Oracle& oracle);

}  // namespace opserve::diagnosis
