// The special functions. They are computed in float64, and may give that.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// The operands are real, and broadcast.
Expr Special(SpecialFunction function, std::initializer_list<Expr> operands);

// For a function of one float: its value in the dtype of x, which for float32 is much quicker.
Expr RoundedSpecial(SpecialFunction function, Expr x);

// The derivative of order n of Digamma, for a whole n from 0 on.
Expr Polygamma(Expr n, Expr x);

// The density at x of the gamma distribution of shape a, which is the slope of kIgamma.
Expr GammaDensity(Expr a, Expr x);

}  // namespace opserve::ops
