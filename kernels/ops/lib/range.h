// Evenly spaced numbers.
#pragma once

#include "kernels/ops/lib/expr.h"
#include "kernels/ops/op.h"

namespace opserve::ops {

// How many of start, start + delta and so on are short of limit, before they are rounded. The
// operands must have one dtype and one element, and their values decide a shape.
absl::StatusOr<int64_t> RangeCount(Lowering& lowering, Expr start, Expr limit, Expr delta);

// The first `count` of them. Those of 16-bit floats are worked out in float32.
absl::StatusOr<Expr> Range(Expr start, Expr delta, int64_t count);

}  // namespace opserve::ops
