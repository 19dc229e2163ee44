// Finding equal slices on the first axis. No NaN equals another, and positions are int64.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// Runs of equal slices.
struct Runs {
  static Runs Of(Expr x);

  // `firsts` are the positions at which the runs start.
  Expr Lengths(Expr firsts) const;

  Expr starts;   // 1 for the first slice of each run, and else 0.
  Expr numbers;  // The run of each slice.
};

// The positions of the slices in lexicographic order. Equal ones keep their order.
Expr OrderOfSlices(Expr x);

// The vector whose elements at `order`, which is a permutation, are `values`.
Expr Unpermute(Expr values, Expr order);

}  // namespace opserve::ops
