#include "kernels/ops/lib/special.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/ir/composites.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/gradient_rules.h"
#include "kernels/ops/lib/operands.h"

namespace opserve::ops {
namespace {

using enum Opcode;
using enum SpecialFunction;

// x^power as a logarithm, which is 0 for a power of 0 whatever x is.
Expr LogOfPower(Expr x, Expr power) {
  return power * WhereElse(Max(Not(Equal(power, 0)), Less(0, x)), x, 1).Apply(kLog);
}

// By one operand, where the derivative has no closed form. A five-point stencil leaves an error of
// about 1e-11 if the function changes over a distance of `scale`.
Expr SlopeByDifferences(SpecialFunction function, Exprs operands, size_t by, Expr scale) {
  const Expr centre = operands[by], step = StopGradient(scale) * 0x1p-10;
  const auto rise = [&](double steps) {
    Exprs ends;
    for (const double sign : {1, -1}) {
      operands[by] = centre + step * (sign * steps);
      ends.push_back(centre.Wrap(
          centre.builder().Add(prim::Special{function}, ValuesOf(operands), centre.type())));
    }
    return ends[0] - ends[1];
  };
  return (8 * rise(1) - rise(2)) / (12 * step);
}

Expr SlopeOfBessel(SpecialFunction function, Expr x, Expr y) {
  const auto of = [&](SpecialFunction other) { return RoundedSpecial(other, x); };
  // Each function of order 1 that is finite at 0 starts as x / 2.
  const auto over_x = [&] { return WhereElse(x, y / WhereElse(x, x, 1), 0.5); };
  switch (function) {
    case kBesselI0e: return of(kBesselI1e) - Sign(x) * y;
    case kBesselI1e: return of(kBesselI0e) - Sign(x) * y - over_x();
    case kBesselJ0: return -of(kBesselJ1);
    case kBesselJ1: return of(kBesselJ0) - over_x();
    case kBesselK0e: return y - of(kBesselK1e);
    case kBesselK1e: return y - of(kBesselK0e) - y / x;
    case kBesselY0: return -of(kBesselY1);
    default: return of(kBesselY0) - y / x;
  }
}

Expr SlopeOf(SpecialFunction function, const Exprs& operands, size_t by, Expr y) {
  const Expr a = operands[0], x = operands.back();
  // For a shape parameter, such as a.
  const auto by_differences = [&] {
    return SlopeByDifferences(function, operands, by, Min(operands[by], operands[by].Apply(kSqrt)));
  };
  switch (function) {
    case kLgamma: return RoundedSpecial(kDigamma, x);
    case kDigamma: return Special(kZeta, {x.Scalar(2), x}).Cast(x.dtype());
    case kNdtri: return (y * y / 2).Apply(kExp) * std::sqrt(2 * std::numbers::pi);
    case kErfinv: return (y * y).Apply(kExp) / (2 * std::numbers::inv_sqrtpi);
    case kZeta:
      if (by == 1) return -a * Special(kZeta, {a + 1, x});
      return SlopeByDifferences(function, operands, by, Min(a - 1, 1));
    case kIgamma: return by == 0 ? Special(kIgammaGradA, {a, x}) : GammaDensity(a, x);
    case kIgammac: return -SlopeOf(kIgamma, operands, by, y);
    case kIgammaGradA:
      if (by == 0) return by_differences();
      return GammaDensity(a, x) * (x.Apply(kLog) - Special(kDigamma, {a}));
    case kBetainc: {
      if (by < 2) return by_differences();
      const Expr b = operands[1];
      const Expr log_beta =
          Special(kLgamma, {a}) + Special(kLgamma, {b}) - Special(kLgamma, {a + b});
      return (LogOfPower(x, a - 1) + LogOfPower(1 - x, b - 1) - log_beta).Apply(kExp);
    }
    default: return SlopeOfBessel(function, x, y);
  }
}

}  // namespace

Expr Special(SpecialFunction function, std::initializer_list<Expr> operands) {
  TensorType type{DType::kFloat64};
  for (const Expr x : operands) {
    type.shape = BroadcastShapes(type.shape, x.shape()).value();  // NOLINT(*-optional-access)
  }
  Values inputs;
  for (const Expr x : operands) inputs.push_back(x.Cast(type.dtype).Broadcast(type.shape).value());
  Builder& builder = operands.begin()->builder();
  return {builder, builder.Add(prim::Special{function}, std::move(inputs), type)};
}

Expr RoundedSpecial(SpecialFunction function, Expr x) {
  const auto body = [function](const Exprs& inputs) {
    return Special(function, {inputs[0]}).Cast(inputs[0].dtype());
  };
  if (x.dtype() != DType::kFloat32) return body({x});
  return Composed(composites::kRoundedSpecial, {static_cast<int64_t>(function)}, {x}, x.type(),
                  body);
}

Expr Polygamma(Expr n, Expr x) {
  const std::optional<double> known = Literal(n);
  if (known == 0 && n.rank() == 0) return RoundedSpecial(kDigamma, x.Widen());
  const Expr order = n.Cast(DType::kFloat64), at_least_first = Max(order, 1);
  const Expr factorial = Special(kLgamma, {at_least_first + 1}).Apply(kExp);
  const Expr higher =
      (2 * order.Apply(kRemainder, 2) - 1) * factorial * Special(kZeta, {at_least_first + 1, x});
  if (known >= 1) return higher;
  return WhereElse(AtMost(0, order),
                   Where(order, higher, RoundedSpecial(kDigamma, x.Widen()).Cast(DType::kFloat64)),
                   NAN);
}

Expr GammaDensity(Expr a, Expr x) {
  a = a.Cast(DType::kFloat64);
  x = x.Cast(DType::kFloat64);
  return (LogOfPower(x, a - 1) - x - Special(kLgamma, {a})).Apply(kExp);
}

Gradients GradientOfSpecial(SpecialFunction function, const Pullback& pullback, Expr y) {
  Gradients gradients;
  for (size_t i = 0; i < pullback.inputs.size(); ++i) {
    gradients.push_back(pullback.IfWanted(
        i, [&] { return pullback.cotangent() * SlopeOf(function, pullback.inputs, i, y); }));
  }
  return gradients;
}

Gradients GradientOfRoundedSpecial(const prim::Composite& composite, const Pullback& pullback,
                                   Expr y) {
  const auto function = static_cast<SpecialFunction>(composite.attributes[0]);
  // Their slopes are differences, which cancel as x grows, or for J1's own slope as it shrinks.
  if (std::ranges::count(std::array{kBesselI0e, kBesselI1e, kBesselJ1, kBesselK0e, kBesselK1e},
                         function) > 0) {
    const Expr wide = pullback.inputs[0].Cast(DType::kFloat64);
    return {pullback.cotangent() *
            SlopeOfBessel(function, wide, Special(function, {wide})).Cast(y.dtype())};
  }
  return GradientOfSpecial(function, pullback, y);
}

}  // namespace opserve::ops
