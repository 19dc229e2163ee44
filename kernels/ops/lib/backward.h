// The gradients of convolutions and pools, from `dy`, the gradient of the result. They take
// channels-first floats of one dtype and static sizes, with one to three spatial axes. Each is a
// composite of ir/composites.h, and `dy` must have the type that the forward call gives.
#pragma once

#include "kernels/ops/lib/windows.h"

namespace opserve::ops {

// The gradient of x, whose spatial sizes are `input_sizes`.
Expr ConvBackwardData(Expr dy, Expr weight, const Dims& input_sizes, const Window& window,
                      int64_t groups);

// The gradient of the weight.
Expr ConvBackwardFilter(Expr dy, Expr x, const Window& window, int64_t groups);

// The gradient of x, for windows that prim::Pool takes. Only kMax reads the values of x.
Expr PoolBackward(Expr dy, Expr x, const prim::Pool& pool);

// For each such window over numbers, the int64 row-major position in its image of its first
// maximum, or of its first NaN.
Expr ArgMaxPool(Expr x, const PlacedWindow& placed);

}  // namespace opserve::ops
