// The distances between all pairs of rows, and their gradient. ir/composites.h describes both.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

Expr SquaredDistances(Expr x, Expr y);
Expr WeightedGaps(Expr x, Expr y, Expr weights);

}  // namespace opserve::ops
