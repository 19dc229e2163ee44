// Rotary position embeddings.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// Turns the first 2 * cos.dim(-1) elements of the last axis of x, as pairs, and rounds once. A pair
// is two neighbours if `interleaved`, and else one element of each half. `cos` and `sin` are floats
// of one shape, whose other axes broadcast to those of x.
Expr Rotate(Expr x, Expr cos, Expr sin, bool interleaved);

}  // namespace opserve::ops
