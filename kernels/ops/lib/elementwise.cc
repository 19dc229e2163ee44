#include "kernels/ops/lib/elementwise.h"

#include <numbers>

namespace opserve::ops {

using enum Opcode;

Expr Sign(Expr x) {
  const Expr sign = Less(0, x) - Less(x, 0);
  return IsFloat(x.dtype()) ? Where(IsNaN(x), x, sign) : sign;
}

Expr FloorMod(Expr a, Expr b) {
  const Expr rest = a.Apply(kRemainder, b);
  const Expr signs_differ = Not(Equal(Less(rest, 0), Less(b, 0)));
  return Where(rest, Where(signs_differ, rest + b, rest), rest);
}

Expr Elu(Expr x, double alpha) {
  // exp(x) - 1, in a form that does not cancel near 0.
  const Expr wide = x.Widen(), below = (wide * 0.5).Apply(kTanh) * (wide.Apply(kExp) + 1);
  return Where(Less(wide, 0), below * alpha, wide).Cast(x.dtype());
}

Expr HardSigmoid(Expr x, double alpha, double beta) {
  return Clamp(x.Widen() * alpha + beta, 0, 1).Cast(x.dtype());
}

Expr Gelu(Expr x) {
  const Expr wide = x.Widen();
  return (wide * 0.5 * (1 + (wide * (1 / std::numbers::sqrt2)).Apply(kErf))).Cast(x.dtype());
}

// The last term restores what rounding 1 + small loses.
Expr Softplus(Expr x) {
  const Expr wide = x.Widen(), small = (-wide.Apply(kAbs)).Apply(kExp), sum = 1 + small;
  return (Max(wide, 0) + (sum.Apply(kLog) - (sum - 1 - small) / sum)).Cast(x.dtype());
}

Expr Mish(Expr x) {
  const Expr wide = x.Widen();
  return (wide * Softplus(wide).Apply(kTanh)).Cast(x.dtype());
}

}  // namespace opserve::ops
