// Roots, exponentials, logarithms, and the trigonometric, hyperbolic and error functions.

#include <cmath>
#include <numbers>

#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/pointwise.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;
using std::numbers::pi;

constexpr Domain kWithinOne{-0.9, 0.9, Domain::Edges::kNone};
constexpr Domain kAboveOne{1.1, 4, Domain::Edges::kNone};

Expr Sinc(Expr x) {
  const Expr is_nonzero = Not(Equal(x, 0)), angle = WhereElse(is_nonzero, x, 1) * pi;
  return WhereElse(is_nonzero, angle.Apply(kSin) / angle, 1);
}

struct Logit {
  double eps = -1;

  void Attrs(AttrVisitor& v) {
    v.Optional("eps", eps, Real(), "Unless it is negative, x is clamped to [eps, 1 - eps].");
  }
  Expr Lower(Expr x) const {
    Expr p = x.Widen();
    if (eps >= 0)
      p = WhereElse(Not(Less(p, eps)), WhereElse(Not(Less(1 - eps, p)), p, 1 - eps), eps);
    return (p / (1 - p)).Apply(kLog).Cast(x.dtype());
  }
};

OpDef Define(std::string_view name, Opcode opcode, std::string_view doc, Domain domain = {}) {
  return DefineUnary(name, WithComplex(FloatDTypes()), doc, opcode, domain);
}

// For integers too, whose results are truncated.
OpDef DefineOnAny(std::string_view name, Opcode opcode, std::string_view doc) {
  return DefineUnary(name, WithComplex(AnyDTypes()), doc, [opcode](Expr x) {
    return (IsInexact(x.dtype()) ? x : x.Cast(DType::kFloat64)).Apply(opcode).Cast(x.dtype());
  });
}

// The inputs are the result and its gradient.
OpDef DefineGradientAtY(std::string_view name, std::string_view doc, BinaryFormula formula,
                        Domain domain = kSmall) {
  return DefineGradient(name, {"y", "dy"}, doc, std::move(formula), domain,
                        WithComplex(FloatDTypes()));
}

// The inputs are x and the result's gradient.
OpDef DefineGradientAtX(std::string_view name, Opcode opcode, std::string_view doc, Domain domain) {
  const Function forward{[opcode](Expr x) { return x.Apply(opcode); }};
  return DefineOp(
      {name, Alike({"x", "dy"}), WithComplex(FloatDTypes()), doc, Family::kOther, domain},
      Backward<Function>{forward, /*takes_x_first=*/true});
}

}  // namespace

std::vector<OpDef> TranscendentalOps() {
  return {
      DefineOnAny("Sqrt", kSqrt, "The square root. Integers truncate."),
      DefineFunction(
          "Rsqrt", [](Expr x) { return 1 / x.Apply(kSqrt); }, "1 / sqrt(x).", {},
          WithComplex(FloatDTypes())),
      DefineBinary("Hypot", Hypot, "sqrt(x^2 + y^2) without overflow, broadcast.", {},
                   FloatDTypes()),
      DefineOnAny("Exp", kExp, "e to the power x. Integers truncate."),
      Define("Expm1", kExpm1, "exp(x) - 1, accurate near 0."),
      Define("Log", kLog, "The natural logarithm."),
      Define("Log1p", kLog1p, "log(1 + x), accurate near 0."),
      DefineOp(
          {"Logit", {"x"}, FloatDTypes(), "log(x / (1 - x)).", Family::kElementwise, kProbability},
          Logit()),
      Define("Sin", kSin, "The sine."),
      Define("Cos", kCos, "The cosine."),
      Define("Tan", kTan, "The tangent.", {-1.4, 1.4}),
      DefineFunction("Sinc", Sinc, "sin(pi x) / (pi x), and 1 at 0.", kSmall,
                     WithComplex(FloatDTypes())),
      Define("Asin", kAsin, "The inverse sine.", kWithinOne),
      Define("ACos", kAcos, "The inverse cosine.", kWithinOne),
      Define("Atan", kAtan, "The inverse tangent."),
      DefineBinary("Atan2", kAtan2, "The angle whose tangent is x / y, in [-pi, pi], broadcast.",
                   {}, FloatDTypes()),
      Define("Sinh", kSinh, "The hyperbolic sine."),
      Define("Cosh", kCosh, "The hyperbolic cosine."),
      Define("Tanh", kTanh, "The hyperbolic tangent."),
      Define("Asinh", kAsinh, "The inverse hyperbolic sine."),
      Define("Acosh", kAcosh, "The inverse hyperbolic cosine.", kAboveOne),
      Define("Atanh", kAtanh, "The inverse hyperbolic tangent.", kWithinOne),
      DefineUnary("Erf", FloatDTypes(), "The error function.", kErf),
      DefineUnary("Erfc", FloatDTypes(), "1 - erf(x), accurate for large x.", kErfc),
      DefineGradientAtY(
          "SqrtGrad", "The gradient of Sqrt, from its result.",
          [](Expr y, Expr dy) { return dy / (2 * y); }, kPositive),
      DefineGradientAtY(
          "RsqrtGrad", "The gradient of Rsqrt, from its result.",
          [](Expr y, Expr dy) { return -0.5 * (y * y) * (y * dy); }, kPositive),
      DefineGradientAtY("TanhGrad", "The gradient of Tanh, from its result.",
                        [](Expr y, Expr dy) { return dy * (1 - y * y); }),
      DefineGradientAtY("AsinhGrad", "The gradient of Asinh, from its result.",
                        [](Expr y, Expr dy) { return dy / y.Apply(kCosh); }),
      DefineGradientAtY(
          "AcoshGrad", "The gradient of Acosh, from its result.",
          [](Expr y, Expr dy) { return dy / y.Apply(kSinh); }, kPositive),
      DefineGradientAtX("AsinGrad", kAsin, "The gradient of Asin.", kWithinOne),
      DefineGradientAtX("ACosGrad", kAcos, "The gradient of ACos.", kWithinOne),
      DefineGradientAtX("AtanGrad", kAtan, "The gradient of Atan.", kSmall),
      DefineBackward("LogitGrad", {"grad", "input"}, "The gradient of Logit.", Logit(),
                     kProbability),
  };
}

}  // namespace opserve::ops::mindspore
