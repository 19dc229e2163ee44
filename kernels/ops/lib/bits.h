// The bits of numbers.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

inline int BitsOf(Expr x) { return static_cast<int>(8 * ByteSize(x.dtype())); }

// These take integers. A negative or too large `y` shifts all bits out.
inline Expr Complement(Expr x) { return -x - 1; }
Expr LeftShift(Expr x, Expr y);
Expr RightShift(Expr x, Expr y);

// The same bits in another dtype of the same size. Programs cannot read a NaN's sign or payload, so
// every NaN has the bits of the positive quiet one.
Expr BitCast(Expr x, DType dtype);

}  // namespace opserve::ops
