#pragma once

#include <cmath>

#include "tests/support/graph_testing.h"

namespace opserve::testing {

// For a sum of `terms` products. cuDNN and cuBLASLt may store a 16-bit sum before they add to it,
// and that rounding follows the size of the sum, however much the addend then cancels.
inline Tolerance SumTolerance(DType dtype, int64_t terms, const Epilogue& epilogue) {
  Tolerance tolerance = ToleranceFor(dtype, terms);
  if (IsFloat16Bit(dtype) && (epilogue.bias || epilogue.residual)) {
    tolerance.atol += tolerance.rtol * std::sqrt(static_cast<double>(terms));
  }
  return tolerance;
}

}  // namespace opserve::testing
