// The body of the recurrent composites, and what it shares with the products of their inputs.
#pragma once

#include <array>
#include <optional>

#include "kernels/ir/recurrence.h"
#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// By Recurrence::Input.
using RecurrenceOperands = std::array<std::optional<Expr>, Recurrence::kInputCount>;

// It has nodes for every step.
Exprs RecurrenceBody(const Recurrence& recurrence, const RecurrenceOperands& operands);

// Quantises x as a whole, and multiplies it by whole numbers with a scale for each column. All are
// float32, whose sums are exact up to 2^24.
Expr MatMulOfLevels(Expr x, Expr levels, Expr scales);

}  // namespace opserve::ops
