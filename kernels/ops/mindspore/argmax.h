// The positions of a pool's maxima. An argmax counts the elements of its own plane: the axes of the
// image after the `leading` ones. Images are not empty, and an argmax out of range fails the run.
#pragma once

#include <optional>
#include <string_view>

#include "kernels/ops/define_op.h"

namespace opserve::ops::mindspore {

absl::StatusOr<Expr> ReadAt(Expr x, int leading, Expr argmax);

// Zeros of `shape`, with the values at their argmax.
absl::StatusOr<Expr> WriteAt(const Dims& shape, int leading, Expr argmax, Expr values,
                             std::optional<prim::Reduction> reduction);

// These two take the indices of Maxima. Read again at its position, a maximum gives all its
// gradient to that one element.
Expr ValuesAt(Expr x, Expr indices);
absl::StatusOr<Expr> ArgmaxOf(Expr x, int leading, Expr indices, DType dtype);

// For the checks: the axes of an image, and of what windows of 2 pool it to.
inline std::string_view Whole(int rank) { return rank == 2 ? "2C46" : "2C246"; }
inline std::string_view Pooled(int rank) { return rank == 2 ? "2C23" : "2C123"; }
inline InputSchema Argmax(int rank) { return Indexing(Shaped(Index("argmax"), Pooled(rank)), '9'); }

}  // namespace opserve::ops::mindspore
