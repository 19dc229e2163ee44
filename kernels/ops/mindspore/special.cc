// The gamma, zeta, beta and Bessel functions.
#include "kernels/ops/lib/special.h"

#include <cmath>
#include <numbers>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/pointwise.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;
using enum SpecialFunction;

constexpr Domain kAboveOne{1.25, 4, Domain::Edges::kNone};

OpDef DefineOfOne(std::string_view name, SpecialFunction function, std::string_view doc,
                  Domain domain = kPositive) {
  return DefineFunction(
      name, [function](Expr x) { return RoundedSpecial(function, x); }, doc, domain);
}

// A Bessel function from its scaled form, which it multiplies by exp(growth * |x|).
OpDef DefineUnscaled(std::string_view name, SpecialFunction scaled, double growth,
                     std::string_view doc, Domain domain) {
  const auto formula = [=](Expr x) {
    // In two halves, since the factor overflows before the result does.
    const Expr bounded = Clamp(x.Cast(DType::kFloat64), -1000, 1000);
    const Expr half = (bounded.Apply(kAbs) * (growth / 2)).Apply(kExp);
    return Special(scaled, {bounded}) * half * half;
  };
  return DefineFunction(name, formula, doc, domain);
}

struct OfTwo {
  BinaryFormula formula;

  Expr Lower(Expr first, Expr second) const { return formula(first, second).Cast(second.dtype()); }
};

OpDef DefineOfTwo(std::string_view name, std::vector<InputSchema> inputs, std::string_view doc,
                  BinaryFormula formula, Domain domain = kPositive) {
  return DefineOp({name, std::move(inputs), FloatDTypes(), doc, Family::kElementwise, domain},
                  OfTwo{std::move(formula)});
}

BinaryFormula Of(SpecialFunction function) {
  return [function](Expr a, Expr x) { return Special(function, {a, x}); };
}

// A sample moves with alpha so that its quantile stays.
Expr SlopeOfSample(Expr alpha, Expr sample) {
  return WhereElse(
      sample,
      -Special(kIgammaGradA, {alpha, sample}) / GammaDensity(alpha, WhereElse(sample, sample, 1)),
      0);
}

struct Betainc {
  Expr Lower(Expr a, Expr b, Expr x) const { return Special(kBetainc, {a, b, x}).Cast(x.dtype()); }
};

struct Mvlgamma {
  int64_t p = 1;

  void Attrs(AttrVisitor& v) {
    v.Required("p", p, Integer{1, 1 << 16}, "The number of dimensions.");
  }
  Expr Lower(Expr x) const {
    const Expr shifts = Arange(x.builder(), p).Cast(DType::kFloat64) / 2,
               wide = x.Cast(DType::kFloat64);
    const Expr sum =
        Sum(Special(kLgamma, {Unsqueeze(wide, x.rank()) - shifts}), {x.rank()}).Squeeze({x.rank()});
    const auto order = static_cast<double>(p);
    const Expr value = sum + order * (order - 1) / 4 * std::log(std::numbers::pi);
    return WhereElse(Less((order - 1) / 2, wide), value, NAN).Cast(x.dtype());
  }
};

}  // namespace

std::vector<OpDef> SpecialOps() {
  return {
      DefineOfOne("Lgamma", kLgamma, "The logarithm of the absolute value of the gamma function."),
      DefineOfOne("Erfinv", kErfinv, "The inverse error function.",
                  {-0.9, 0.9, Domain::Edges::kNone}),
      DefineOfOne("Digamma", kDigamma, "The derivative of Lgamma."),
      DefineOp({"Polygamma",
                {Within(Shaped(Index("a"), ""), {0, 3, Domain::Edges::kNone}), Shaped("x", "*")},
                FloatDTypes(),
                "The derivative of order a of Digamma, broadcast. A negative a gives NaN.",
                Family::kElementwise,
                kPositive},
               OfTwo{Polygamma}),
      DefineOp({.name = "Mvlgamma",
                .inputs = {Shaped("x", "*")},
                .dtypes = FloatDTypes(),
                .doc = "The logarithm of the multivariate gamma function. It is NaN unless x is "
                       "above (p - 1) / 2.",
                .domain = kAboveOne,
                .example = R"({"p": 3})"},
               Mvlgamma()),
      DefineOp({.name = "MvlgammaGrad",
                .inputs = Alike({"y_grad", "x"}),
                .dtypes = FloatDTypes(),
                .doc = "The gradient of Mvlgamma.",
                .domain = kAboveOne,
                .example = R"({"p": 3})"},
               Backward<Mvlgamma>()),
      DefineOfTwo("Zeta", {"x", "q"},
                  "Hurwitz's zeta function, the sum of (q + n)^-x from n = 0 on, broadcast.",
                  Of(kZeta), kAboveOne),
      DefineOfTwo("Igamma", {"a", "x"},
                  "The lower regularised incomplete gamma function, broadcast.", Of(kIgamma)),
      DefineOfTwo("Igammac", {"a", "x"}, "1 - Igamma, accurate for large x.", Of(kIgammac)),
      DefineOfTwo("IgammaGradA", {"a", "x"}, "The derivative of Igamma by a.", Of(kIgammaGradA)),
      DefineOfTwo("RandomGammaGrad", {"alpha", "sample"},
                  "The derivative by alpha of a sample of the gamma distribution, broadcast.",
                  SlopeOfSample),
      DefineOp({"Betainc",
                {"a", "b", Within("x", kProbability)},
                FloatDTypes(),
                "The regularised incomplete beta function, broadcast.",
                Family::kElementwise,
                kProbability},
               Betainc()),
      DefineOfOne("BesselJ0", kBesselJ0, "The Bessel function of the first kind, of order 0.",
                  kSmall),
      DefineOfOne("BesselJ1", kBesselJ1, "The Bessel function of the first kind, of order 1.",
                  kSmall),
      DefineOfOne("BesselY0", kBesselY0, "The Bessel function of the second kind, of order 0."),
      DefineOfOne("BesselY1", kBesselY1, "The Bessel function of the second kind, of order 1."),
      DefineUnscaled("BesselI0", kBesselI0e, 1,
                     "The modified Bessel function of the first kind, of order 0.", kSmall),
      DefineUnscaled("BesselI1", kBesselI1e, 1,
                     "The modified Bessel function of the first kind, of order 1.", kSmall),
      DefineUnscaled("BesselK0", kBesselK0e, -1,
                     "The modified Bessel function of the second kind, of order 0.", kPositive),
      DefineUnscaled("BesselK1", kBesselK1e, -1,
                     "The modified Bessel function of the second kind, of order 1.", kPositive),
      DefineOfOne("BesselI0e", kBesselI0e, "BesselI0 times exp(-|x|).", kSmall),
      DefineOfOne("BesselI1e", kBesselI1e, "BesselI1 times exp(-|x|).", kSmall),
      DefineOfOne("BesselK0e", kBesselK0e, "BesselK0 times exp(x)."),
      DefineOfOne("BesselK1e", kBesselK1e, "BesselK1 times exp(x)."),
  };
}

}  // namespace opserve::ops::mindspore
