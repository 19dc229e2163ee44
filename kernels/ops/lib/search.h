// Sorting and searching, on static sizes. Positions are int64, and NaN is larger than any number.
#pragma once

#include "kernels/ops/lib/expr.h"
#include "kernels/ops/op.h"

namespace opserve::ops {

struct Ranked {
  Expr values, positions;
};

// The `count` most extreme elements along `axis`, from the most extreme on. Equals keep their
// order.
Ranked TopK(Expr x, int axis, int64_t count, bool largest);
inline Ranked Sort(Expr x, int axis, bool descending = false) {
  return TopK(x, axis, x.dim(axis), descending);
}

// Of rows [R,N]: the element that Sort would put at each of `ranks` [R,1], which are in range.
Ranked AtRank(Expr rows, Expr ranks, bool largest = false);

// The elements of `x` at positions on its last axis, which are in range. `x` is a vector, or else
// its other axes are the first of `positions`.
Expr TakeFromRows(Expr x, Expr positions);

// Where each value would go in its row of `sorted`: before its equals, or with `right` after them.
// Rows are as for TakeFromRows.
Expr SearchSorted(Expr sorted, Expr values, bool right);

// The row-major positions of the elements that are not 0. Their number decides a shape.
absl::StatusOr<Expr> FindNonZero(Lowering& lowering, Expr x);
// Likewise their coordinates, with a row for each axis.
absl::StatusOr<Expr> CoordinatesOfNonZero(Lowering& lowering, Expr x);

// The coordinates of a vector of row-major positions in `shape`, with a row for each axis. The
// first is not wrapped, so it is out of range if the position is too large.
Expr Unravel(Expr positions, const Dims& shape);

}  // namespace opserve::ops
