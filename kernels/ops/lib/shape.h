// Rearranging elements, on static sizes. What returns no status trusts its arguments.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "kernels/ops/lib/checks.h"

namespace opserve::ops {

// The sizes of the axes of `x` before `axis`, and from `axis` on.
Dims SizesBefore(Expr x, int axis);
Dims SizesFrom(Expr x, int axis);
// One list after another.
Dims Joined(std::initializer_list<Dims> lists);

// The int64 position of each element on `axis`, which broadcasts against `x`.
Expr Coordinate(Expr x, int axis);
// For positions up to `bound` that select among elements of x: its own dtype if that is exact, so
// that nothing is cast for each element.
DType PositionDTypeFor(Expr x, int64_t bound);
// For each element of a matrix, its int64 column less its row.
Expr DiagonalNumbers(Builder& builder, int64_t rows, int64_t columns);

// With a new axis of size 1 at `axis`.
Expr Unsqueeze(Expr x, int axis);
// Without `axes`, which must have size 1. An error calls them `name`.
absl::StatusOr<Expr> Squeeze(Expr x, std::string_view name, const Dims& axes);
// Without all axes of size 1.
Expr Squeeze(Expr x);

// Joins tensors of one shape along a new axis.
Expr Stack(std::span<const Expr> parts, int axis);
Expr Reverse(Expr x, int axis);
// `times` has a count for each axis.
absl::StatusOr<Expr> Tile(Expr x, const Dims& times);

// Spreads the channels of [N,C,H,W] over blocks of `side` by `side`, and back. The channels are
// [row][column][depth], unless `depth_first`. An error calls the side `name`.
absl::StatusOr<Expr> DepthToSpace(Expr x, std::string_view name, int64_t side, bool depth_first);
absl::StatusOr<Expr> SpaceToDepth(Expr x, std::string_view name, int64_t side);

// Keeps the triangle of each matrix that ends at the diagonal `edge`, an int64 scalar.
Expr Triangle(Expr x, Expr edge, bool upper);

}  // namespace opserve::ops
