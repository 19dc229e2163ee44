#pragma once

#include <span>

#include "kernels/diagnosis/oracle.h"
#include "kernels/diagnosis/rounding.h"
#include "kernels/ir/attention.h"

namespace opserve::diagnosis {

// For Allowance::error_bound, from the reference's result and `scores`, and the bound of those.
// Moving all scores one way would not move their softmax, so it works out how much weight their
// errors could shift from key to key.
absl::StatusOr<Tensor> AttentionErrorBound(const composites::Attention& attention,
                                           std::span<const Tensor> inputs, const Tensor& want,
                                           const Tensor& scores, const Tensor& scores_bound,
                                           const NumericsFlags& flags, const Oracle& oracle);

}  // namespace opserve::diagnosis
