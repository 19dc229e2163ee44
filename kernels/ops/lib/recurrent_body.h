// The body of the recurrent composites, and the quantising that it shares with their inputs.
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

// As StateQuantizer does, over the range of all of x. The scale has x's rank.
struct QuantizedOverRange {
  static QuantizedOverRange Of(Expr x);

  Expr levels, scale;
};

}  // namespace opserve::ops
