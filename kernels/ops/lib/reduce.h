// Reductions that take more than the primitive. They keep their axes, with size 1, and may give a
// wider dtype than that of x.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

Expr Sum(Expr x, const Dims& axes);
// For integers it truncates.
Expr Mean(Expr x, const Dims& axes);
Expr SumOfSquares(Expr x, const Dims& axes);
Expr L2Norm(Expr x, const Dims& axes);
// Of floats. With p = 0 it counts what is not 0, and p may be infinite.
Expr PNorm(Expr x, const Dims& axes, double p);
Expr LogSumExp(Expr x, const Dims& axes);

// x^(1/p). Where x is 0 its gradient is 0, as is usual for norms and deviations.
Expr Root(Expr x, double p);

// With kMax or kMin. Of no elements, it is the opposite end of the dtype's range.
Expr Extreme(prim::Reduction extreme, Expr x, const Dims& axes);

// The int64 position of the first or the last extreme, on an axis that is not empty. NaN wins.
Expr ArgExtreme(prim::Reduction extreme, Expr x, int axis, bool prefers_last);

}  // namespace opserve::ops
