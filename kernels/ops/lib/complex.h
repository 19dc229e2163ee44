// Complex numbers and their parts. Expr's arithmetic takes them too, where it needs no order.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// From float32 or float64 parts of one dtype, which broadcast.
Expr FromParts(Expr real, Expr imag);

// These also take real numbers.
inline Expr RealPart(Expr z) { return z.Cast(PartOf(z.dtype())); }
Expr ImaginaryPart(Expr z);
Expr Conjugate(Expr z);
// The absolute value, which is real.
Expr Magnitude(Expr z);

}  // namespace opserve::ops
