// Reading and writing at indices, which are int32 or int64. A negative one counts from the end, and
// one out of range fails the run.
#pragma once

#include <optional>

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// The indices as int64, counted from the front of an axis of `size`.
absl::StatusOr<Expr> CheckedIndices(Expr indices, int64_t size);

// Likewise, for positions that do not count from the end: a negative one is out of range.
absl::StatusOr<Expr> CheckedPositions(Expr positions, int64_t size);

// The axes of `indices` replace `axis`.
absl::StatusOr<Expr> Gather(Expr x, Expr indices, int axis);

// One element for each of `indices`, which has the rank of `data`.
absl::StatusOr<Expr> GatherElements(Expr data, Expr indices, int axis);

// A tensor as rows, and the int64 numbers of some of them.
struct Selection {
  // A slice of the first axis for each of `indices`.
  static absl::StatusOr<Selection> OfRows(Expr data, Expr indices);
  // One element for each of `indices`, which has the rank of `data`.
  static absl::StatusOr<Selection> OfElements(Expr data, Expr indices, int axis);
  // A slice for each tuple on the last axis of `indices`.
  static absl::StatusOr<Selection> OfSlices(Expr data, Expr indices, int batch_dims);

  Expr Read() const { return rows.Gather(positions, 0); }

  Expr rows, positions;
};

// `data` after each update in turn has replaced what `target` selects, or been combined with it.
absl::StatusOr<Expr> Scatter(Expr data, const Selection& target, Expr updates,
                             std::optional<prim::Reduction> reduction);

// `data` with each slice of `updates` along `axis` added to the slice at its position. These are a
// vector of int64 that are known to be in range, and count from the front. Sums round once.
Expr AddAlong(Expr data, int axis, Expr positions, Expr updates);

// Likewise, added to zeros that have `size` on that axis.
Expr SumAt(Expr slices, int axis, Expr positions, int64_t size);
// With several positions and weights for each slice, as composites::kSpread has them.
Expr WeightedSumAt(Expr slices, int axis, Expr positions, Expr weights, int64_t size);

// A sparse matrix times `dense` [N,M]. Its entries have int64 columns and rows that are in range.
Expr SparseProduct(Expr dense, Expr columns, Expr rows, Expr values, int64_t row_count);
// The dot products of chosen pairs of rows, of matrices that are equally wide.
Expr SampledProduct(Expr a, Expr rows_of_a, Expr b, Expr rows_of_b);

// A new axis of `depth`, which has the scalar `on` at each index and `off` elsewhere. An index
// outside [0, depth) has only `off`.
absl::StatusOr<Expr> OneHot(Expr indices, int64_t axis, int64_t depth, Expr on, Expr off);

// Reverses the first elements of each sequence. `lengths` is a vector along `batch_axis`, which is
// not `time_axis`. A length that is negative or too long fails the run.
absl::StatusOr<Expr> ReverseSequence(Expr x, Expr lengths, int time_axis, int batch_axis);

}  // namespace opserve::ops
