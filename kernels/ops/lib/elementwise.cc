#include "kernels/ops/lib/elementwise.h"

#include <cfloat>
#include <cmath>
#include <numbers>

#include "kernels/ops/lib/complex.h"
#include "kernels/ops/lib/gradient.h"
#include "kernels/ops/lib/reduce.h"

namespace opserve::ops {

using enum Opcode;

Expr Sign(Expr x) {
  if (IsComplex(x.dtype())) {
    const Expr size = Magnitude(x), divisor = WhereElse(Less(0, size), size, 1);
    return FromParts(RealPart(x) / divisor, ImaginaryPart(x) / divisor);
  }
  return x.Apply(kSign);
}

Expr FloorMod(Expr a, Expr b) {
  const Expr rest = a.Apply(kRemainder, b);
  const Expr signs_differ = Not(Equal(Less(rest, 0), Less(b, 0)));
  return Where(rest, Where(signs_differ, rest + b, rest), rest);
}

Expr Trunc(Expr x) { return Where(Less(x, 0), Ceil(x), x.Apply(kFloor)); }

Expr IsFinite(Expr x) {
  if (IsComplex(x.dtype())) return IsFinite(RealPart(x)) * IsFinite(ImaginaryPart(x));
  return IsFloat(x.dtype()) ? Less(x.Apply(kAbs), INFINITY) : Equal(AsNumber(x), AsNumber(x));
}

Expr IsInf(Expr x) {
  return IsFloat(x.dtype()) ? Equal(x.Apply(kAbs), INFINITY) : Not(IsFinite(x));
}

double LargestFinite(DType float_dtype) {
  switch (float_dtype) {
    case DType::kFloat16: return 0x1.ffcp15;
    case DType::kBFloat16: return 0x1.fep127;
    case DType::kFloat32: return FLT_MAX;
    default: return DBL_MAX;
  }
}

Expr Fold(Opcode opcode, std::span<const Expr> inputs) {
  Expr result = inputs.size() > 2 ? inputs[0].Widen() : inputs[0];
  for (const Expr next : inputs.subspan(1))
    result = result.Apply(opcode, next.Cast(result.dtype()));
  return result;
}

// Scaled, so that the squares neither overflow nor vanish.
Expr Hypot(Expr x, Expr y) {
  const Expr a = x.Widen(), b = y.Widen(), larger = StopGradient(Max(a.Apply(kAbs), b.Apply(kAbs)));
  const Expr scale = WhereElse(IsFinite(larger) * Less(0, larger), larger, 1);
  const Expr length = scale * Root((a / scale) * (a / scale) + (b / scale) * (b / scale), 2);
  return WhereElse(Not(Max(IsInf(a), IsInf(b))), length, INFINITY);
}

Expr Elu(Expr x, double alpha) {
  const Expr wide = x.Widen(), is_negative = Less(wide, 0), low = WhereElse(is_negative, wide, 0);
  // exp(x) - 1, in a form that does not cancel near 0.
  const Expr below = (low * 0.5).Apply(kTanh) * (low.Apply(kExp) + 1);
  return Where(is_negative, below * alpha, wide).Cast(x.dtype());
}

Expr HardSigmoid(Expr x, double alpha, double beta) {
  return Clamp(x.Widen() * alpha + beta, 0, 1).Cast(x.dtype());
}

Expr Gelu(Expr x) {
  const Expr wide = x.Widen();
  return (wide * 0.5 * (1 + (wide * (1 / std::numbers::sqrt2)).Apply(kErf))).Cast(x.dtype());
}

// The last term restores what rounding 1 + small loses. Both parts take the same side at 0, so that
// their kinks cancel in the gradient.
Expr Softplus(Expr x) {
  const Expr wide = x.Widen(), is_positive = Less(0, wide);
  const Expr small = Where(is_positive, -wide, wide).Apply(kExp), sum = 1 + small;
  return (WhereElse(is_positive, wide, 0) + (sum.Apply(kLog) - (sum - 1 - small) / sum))
      .Cast(x.dtype());
}

Expr Mish(Expr x) {
  const Expr wide = x.Widen();
  return (wide * Softplus(wide).Apply(kTanh)).Cast(x.dtype());
}

}  // namespace opserve::ops
