#include "kernels/ops/lib/complex.h"

#include "kernels/ops/lib/elementwise.h"

namespace opserve::ops {

Expr FromParts(Expr real, Expr imag) {
  const Dims shape =
      BroadcastShapes(real.shape(), imag.shape()).value();  // NOLINT(*-optional-access)
  return Emit(prim::Complex{}, {real.Broadcast(shape), imag.Broadcast(shape)},
              {ComplexOf(real.dtype()), shape});
}

Expr ImaginaryPart(Expr z) {
  if (!IsComplex(z.dtype())) return Full(z.builder(), z.type(), 0);
  return Emit(prim::ImaginaryPart{}, {z}, z.type().WithDType(PartOf(z.dtype())));
}

Expr Conjugate(Expr z) {
  return IsComplex(z.dtype()) ? FromParts(RealPart(z), -ImaginaryPart(z)) : z;
}

Expr Magnitude(Expr z) {
  return IsComplex(z.dtype()) ? Hypot(RealPart(z), ImaginaryPart(z)) : z.Apply(Opcode::kAbs);
}

}  // namespace opserve::ops
