// The bits of numbers.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

inline int BitsOf(Expr x) { return static_cast<int>(8 * ByteSize(x.dtype())); }

// Of integers.
inline Expr Complement(Expr x) { return x.Apply(Opcode::kBitXor, -x.Scalar(1)); }

// The same bits in another dtype of the same size.
inline Expr BitCast(Expr x, DType dtype) {
  if (x.dtype() == dtype || (!IsFloat(x.dtype()) && !IsFloat(dtype))) return x.Cast(dtype);
  return Emit(prim::BitCast{}, {x}, x.type().WithDType(dtype));
}

}  // namespace opserve::ops
