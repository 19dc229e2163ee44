// Comparisons, logic and tests of floats.

#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/pointwise.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;

Expr Differ(Expr x, Expr y) { return Not(Equal(x, y)); }

// A mask of the shape [1].
Expr AnyNonFinite(Expr x) { return Not(IsFinite(x)).Flat().Reduce(prim::Reduction::kMax, {0}); }

struct Select {
  absl::StatusOr<Expr> Lower(Expr condition, Expr x, Expr y) const {
    const std::optional<DType> dtype = Promote(x.dtype(), y.dtype());
    if (dtype) return Where(condition, x.Cast(*dtype), y.Cast(*dtype));
    return Error(Reason::kDtypeMismatch, "x and y have no dtype in common: {} and {}", x.dtype(),
                 y.dtype());
  }
};

struct IsClose {
  double rtol = 1e-5, atol = 1e-8;
  bool equal_nan = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("rtol", rtol, Real{.min = 0}, "The relative tolerance.");
    v.Optional("atol", atol, Real{.min = 0}, "The absolute tolerance.");
    v.Optional("equal_nan", equal_nan, Boolean(), "Whether NaN is close to NaN.");
  }
  Expr Lower(Expr input, Expr other) const {
    const DType dtype = IsFloat(input.dtype()) ? AccumulatorOf(input.dtype()) : DType::kFloat64;
    const Expr a = input.Cast(dtype), b = other.Cast(dtype), gap = (a - b).Apply(kAbs);
    const Expr close = Max(Equal(a, b), IsFinite(gap) * AtMost(gap, atol + rtol * b.Apply(kAbs)));
    return (equal_nan ? Max(close, IsNaN(a) * IsNaN(b)) : close).Cast(DType::kBool);
  }
};

struct ApproximateEqual {
  double tolerance = 1e-5;

  void Attrs(AttrVisitor& v) { v.Optional("tolerance", tolerance, Real(), "The bound."); }
  Expr Lower(Expr x, Expr y) const {
    return Less((x.Widen() - y.Widen()).Apply(kAbs), tolerance).Cast(DType::kBool);
  }
};

struct EqualCount {
  absl::StatusOr<Expr> Lower(Expr x, Expr y) const {
    RETURN_IF_ERROR(CheckShape("y", y, x.shape(), "that of x"));
    return Sum(Equal(x, y).Flat(), {0});
  }
};

struct FloatStatus {
  Expr Lower(Expr x) const { return AnyNonFinite(x).Cast(DType::kFloat32); }
};

struct CheckNumerics {
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x) const {
    ASSIGN_OR_RETURN(const int64_t is_bad,
                     KnownInt(lowering, "x", AnyNonFinite(x).Cast(DType::kInt64)));
    if (is_bad == 0) return x;
    return Error(Reason::kInvalidRequest, "x holds NaN or an infinity");
  }
};

OpDef DefinePredicate(std::string_view name, Expr (*mask)(Expr), std::string_view doc,
                      std::vector<DType> dtypes = AnyDTypes()) {
  return DefineUnary(name, std::move(dtypes), doc,
                     [mask](Expr x) { return mask(AsNumber(x)).Cast(DType::kBool); });
}

}  // namespace

std::vector<OpDef> LogicOps() {
  using enum Family;
  const std::vector<DType> bools = {DType::kBool};
  return {
      DefineRelation("Equal", Equal<Expr, Expr>, "x == y, broadcast.", WithComplex(AnyDTypes())),
      DefineRelation("NotEqual", Differ, "x != y, broadcast.", WithComplex(AnyDTypes())),
      DefineRelation("Less", Less<Expr, Expr>, "x < y, broadcast."),
      DefineRelation("LessEqual", AtMost<Expr, Expr>, "x <= y, broadcast."),
      DefineRelation(
          "Greater", [](Expr x, Expr y) { return Less(y, x); }, "x > y, broadcast."),
      DefineRelation(
          "GreaterEqual", [](Expr x, Expr y) { return AtMost(y, x); }, "x >= y, broadcast."),
      DefineRelation("LogicalAnd", Min<Expr, Expr>, "x and y, broadcast.", bools),
      DefineRelation("LogicalOr", Max<Expr, Expr>, "x or y, broadcast.", bools),
      DefineRelation("LogicalXor", Differ, "x or y but not both, broadcast.", bools),
      DefinePredicate("LogicalNot", Not, "Not x.", bools),
      DefinePredicate("IsNan", IsNaN, "Whether x is NaN."),
      DefinePredicate("IsInf", IsInf, "Whether x is infinite."),
      DefinePredicate("IsFinite", IsFinite, "Whether x is neither NaN nor infinite."),
      DefineOp({"Select",
                {Mask("condition"), "x", Mixed("y")},
                WithComplex(AnyDTypes()),
                "x where the condition holds and y elsewhere, broadcast.",
                kElementwise},
               Select()),
      DefineOp({"IsClose",
                {"input", "other"},
                AnyDTypes(),
                "|input - other| <= atol + rtol * |other|, broadcast.",
                kElementwise},
               IsClose()),
      DefineOp({"ApproximateEqual",
                {"x", "y"},
                FloatDTypes(),
                "|x - y| < tolerance, broadcast.",
                kElementwise},
               ApproximateEqual()),
      DefineOp({"EqualCount", Alike({"x", "y"}), NumberDTypes(),
                "How many elements of x and y are equal, with the shape [1]."},
               EqualCount()),
      DefineOp({"FloatStatus", Alike({"x"}), FloatDTypes(),
                "A float32 of the shape [1]: 1 if x holds NaN or an infinity, or else 0."},
               FloatStatus()),
      DefineOp({.name = "CheckNumerics",
                .inputs = Alike({"x"}),
                .dtypes = FloatDTypes(),
                .doc = "x itself. It fails if x holds NaN or an infinity.",
                .domain = kSmall,
                .fails_on_data = true,
                .shapes = OutputShapes::kFromValues},
               CheckNumerics()),
  };
}

}  // namespace opserve::ops::mindspore
