// Functions of each element that take several instructions. Those of floats round once.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// -1, 0 or 1. NaN passes.
Expr Sign(Expr x);
// The remainder with the sign of `b`.
Expr FloorMod(Expr a, Expr b);
// Rounds a float toward 0.
Expr Trunc(Expr x);
// Masks.
Expr IsFinite(Expr x);
Expr IsInf(Expr x);

double LargestFinite(DType float_dtype);

// x where the mask holds. Giving a function a harmless operand elsewhere keeps its gradient finite.
inline Expr WhereElse(Expr mask, Expr x, double otherwise) {
  return Where(mask, x, x.Scalar(otherwise));
}

// Applies a binary function to all inputs in turn. The result may be wider than they are.
Expr Fold(Opcode opcode, std::span<const Expr> inputs);

// sqrt(x^2 + y^2), without overflow. It may be wider than they are.
Expr Hypot(Expr x, Expr y);

Expr Elu(Expr x, double alpha);
// `slope` is a number or an Expr.
template <typename Slope>
Expr LeakyRelu(Expr x, Slope slope) {
  return x.Apply(Opcode::kLeakyRelu, slope);
}
Expr HardSigmoid(Expr x, double alpha, double beta);
// The exact form. Opcode::kGelu is the tanh form.
Expr Gelu(Expr x);
// log(1 + exp(x))
Expr Softplus(Expr x);
Expr Mish(Expr x);

}  // namespace opserve::ops
