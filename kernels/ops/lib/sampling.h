// Reading an image between its elements. Positions and elements are floats, and count from 0.
#pragma once

#include <span>

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// The elements of one axis that make up each sample, and their weights. The shapes are equal.
struct Taps {
  Expr elements, weights;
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

// Keys' cubic convolution kernel.
Expr CubicWeights(Expr distance, double a);

// Indices into the batch of x, as int64. One out of range fails the run.
Expr CheckedImages(Expr x, Expr indices);

// The float in which values of `dtype` are interpolated.
DType SamplingDType(DType dtype);

// A mask of the positions from the first element to the last.
Expr IsInside(Expr positions, int64_t size);

// Gives no weight to the elements outside the axis.
Taps InsideOnly(Taps taps, int64_t size);

// The int64 index of the nearest element of the axis. It is valid even for NaN.
Expr ClampedIndex(Expr elements, int64_t size);

// In the dtype of the weights. A value of no weight counts as 0, even if it is not finite.
Expr Weighted(Expr values, Expr weights);

// The channels of x [N,C,...] at some points, as [...,C]. `images` are int64 indices into the
// batch, there are elements for each spatial axis, and all of them broadcast together.
Expr ChannelsAt(Expr x, Expr images, std::span<const Expr> elements);

// Likewise, but reduces the weighted elements of each point. The taps have one more axis than
// `images`, the last, and all have the same first size.
absl::StatusOr<Expr> Interpolate(Expr x, Expr images, std::span<const Taps> taps,
                                 prim::Reduction reduction = prim::Reduction::kSum);

// 0, 0, ..., 1, 1, ...: the image of each point, if all images have equally many.
Expr ImageOfEachPoint(Builder& builder, int64_t images, int64_t points_each);

}  // namespace opserve::ops
