// prim::DeformConv as a formula of other primitives, which gives its gradients.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// What each tap reads of x [N,C,H,W], times its mask: [N,C,kh*kw,Ho*Wo], in at least float32.
// `offsets` are as prim::DeformConv takes them, and neither input is empty. At a whole position,
// the gradient of a shift is the slope toward the next element.
Expr DeformedSamples(Expr x, Expr offsets, const Window& window, int64_t offset_groups);

// The convolution of those samples, without its epilogue.
Expr ConvolveDeformedSamples(Expr x, Expr weight, Expr offsets, const prim::DeformConv& conv);

}  // namespace opserve::ops
