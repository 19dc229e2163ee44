// Local response normalisation.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

struct LocalResponseNorm {
  // x / (bias + alpha * the sum of the squares of nearby channels)^beta, for floats [N,C,...].
  Expr Apply(Expr x) const;

  int64_t before, after;  // How many channels on each side are summed.
  double bias, alpha, beta;
};

}  // namespace opserve::ops
