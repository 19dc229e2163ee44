// Reading an image between its cells. Positions and cells are floats, and count from 0.
#pragma once

#include <span>

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// The cells of one axis that make up each sample, and their shares in it. The shapes are equal.
struct Taps {
  Expr cells, weights;
};

struct Filter {
  // How many taps a sample has.
  int64_t width() const;
  // The taps lie along `axis`, on which `positions` has size 1.
  Taps Around(Expr positions, int axis) const;

  bool is_cubic = false;  // Or else linear.
  double cubic_a = -0.75;
  double scale = 1;  // Below 1 it widens the filter, whose weights then do not sum to 1.
};

// The float in which values of `dtype` are interpolated.
DType SamplingDType(DType dtype);

// A mask of the positions from the first cell to the last.
Expr IsInside(Expr positions, int64_t size);

// Gives no weight to the cells outside the axis.
Taps InsideOnly(Taps taps, int64_t size);

// The int64 index of the nearest cell of the axis. It is valid even for NaN.
Expr ClampedIndex(Expr cells, int64_t size);

// In the dtype of the weights. A value of no weight counts as 0, even if it is not finite.
Expr Weighted(Expr values, Expr weights);

// The channels of x [N,C,...] at some points, as [...,C]. `images` are int64 indices into the
// batch, there are cells for each spatial axis, and all of them broadcast together.
Expr ChannelsAt(Expr x, Expr images, std::span<const Expr> cells);

// Likewise, but reduces the weighted cells of each point. The taps have one more axis than
// `images`, the last, and all have the same first size.
absl::StatusOr<Expr> Interpolate(Expr x, Expr images, std::span<const Taps> taps,
                                 prim::Reduction reduction = prim::Reduction::kSum);

// 0, 0, ..., 1, 1, ...: the image of each point, if all images have equally many.
Expr ImageOfEachPoint(Builder& builder, int64_t images, int64_t points_each);

}  // namespace opserve::ops
