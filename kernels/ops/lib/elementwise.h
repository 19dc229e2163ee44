// Functions of each element that take several instructions. Those of floats round once.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// -1, 0 or 1. NaN passes.
Expr Sign(Expr x);
// The remainder with the sign of `b`, for integers.
Expr FloorMod(Expr a, Expr b);

Expr Elu(Expr x, double alpha);
// `slope` is a number or an Expr.
template <typename Slope>
Expr LeakyRelu(Expr x, Slope slope) {
  return Where(Less(x, 0), x * slope, x);
}
Expr HardSigmoid(Expr x, double alpha, double beta);
// The exact form. Opcode::kGelu is the tanh form.
Expr Gelu(Expr x);
// log(1 + exp(x))
Expr Softplus(Expr x);
Expr Mish(Expr x);

}  // namespace opserve::ops
