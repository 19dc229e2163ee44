// Reads requests for the composites that row kernels claim: the softmaxes and the norms.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/backend/row_problem.h"

namespace opserve {

// kUnsupported for any other composite, for float64, and for axes that are not the innermost.
absl::StatusOr<RowProblem> RowProblemOf(const KernelRequest& request);

// For a kernel whose spec is KernelSpec::RowMajor.
RowOperands RowOperandsOf(const KernelArgs& args);

}  // namespace opserve
