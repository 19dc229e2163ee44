// Running results along an axis. They have the shape and the dtype of x.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

struct ScanOptions {
  bool exclusive = false;  // Each result leaves out its own element.
  bool reverse = false;    // They run from the end.
};

Expr CumSum(Expr x, int axis, ScanOptions options = {});
Expr CumProd(Expr x, int axis, ScanOptions options = {});
// Of floats. Of no elements, it is the lowest finite number.
Expr CumLogSumExp(Expr x, int axis, ScanOptions options = {});

// With kMax or kMin: the values, and their int64 positions. The last of equals wins, and so does
// NaN.
Exprs CumExtreme(prim::Reduction extreme, Expr x, int axis);

}  // namespace opserve::ops
