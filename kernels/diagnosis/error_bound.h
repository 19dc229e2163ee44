// What a correct kernel may be off by on these very inputs, beyond its usual allowance: sums that
// cancel, and approximations that later instructions magnify.
#pragma once

#include <span>
#include <vector>

#include "kernels/diagnosis/oracle.h"
#include "kernels/diagnosis/rounding.h"

namespace opserve::diagnosis {

absl::StatusOr<Tensor> ZeroBound(const Dims& shape, const Oracle& oracle);

// For Allowance::error_bound. The step has a primitive, other than a composite. It costs several
// runs of the reference, so it is only for a step that looks wrong.
absl::StatusOr<Tensor> ErrorBoundOf(const Step& step, std::span<const Tensor> inputs,
                                    const NumericsFlags& flags, const Oracle& oracle);

// For a Conv or a MatMul: the rounding of the largest sum that each output's own window and filter
// could make, or a wide margin times that of its own terms, if less. So an outlier excuses nothing
// where it is no term, and a sum of zeros nothing at all. It costs a run of the reference, and is
// not finite where the window or the filter is not.
absl::StatusOr<Tensor> WindowErrorBoundOf(const Step& step, std::span<const Tensor> inputs,
                                          const NumericsFlags& flags, const Oracle& oracle);

// For each element of the step's result, whether the order of its sum decides if it overflows. That
// takes finite terms whose magnitudes add up to more than the accumulator holds.
absl::StatusOr<std::vector<bool>> MayOverflow(const Step& step, std::span<const Tensor> inputs,
                                              const Oracle& oracle);

// `got`, with `want` in each place where the two differ by such an overflow.
absl::StatusOr<Tensor> WithoutOverflows(const Step& step, std::span<const Tensor> inputs,
                                        const Tensor& got, const Tensor& want,
                                        const Oracle& oracle);

}  // namespace opserve::diagnosis
