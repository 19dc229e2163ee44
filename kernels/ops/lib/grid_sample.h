// Sampling an image at the points of a grid.
#pragma once

#include <string>

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

struct GridSampling {
  // x is [N,C,...], with no empty spatial axis. The grid is [N,...,axes], and its coordinates span
  // -1 to 1, last axis first. This checks that the two fit.
  absl::StatusOr<Expr> Sample(Expr x, Expr grid) const;

  std::string mode;                    // "nearest" or "cubic". Any other is linear.
  std::string padding_mode = "zeros";  // Or "border" or "reflection".
  bool align_corners = false;
};

}  // namespace opserve::ops
