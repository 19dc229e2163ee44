#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/onnx/dtypes.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

using enum Opcode;

constexpr Domain kWithinOne{-0.9, 0.9, Domain::Edges::kNone};
constexpr Domain kAboveOne{1.1, 4, Domain::Edges::kNone};

// Applies a binary operation to all inputs in turn.
struct Fold {
  Opcode opcode;
  bool is_mean = false;

  Expr Lower(std::span<const Expr> inputs) const {
    const DType dtype = inputs[0].dtype();
    Exprs terms(inputs.begin(), inputs.end());
    if (is_mean) terms[0] = terms[0].Widen();
    const Expr result = ops::Fold(opcode, terms);
    return (is_mean ? result / inputs.size() : result).Cast(dtype);
  }
};

struct Mod {
  bool fmod = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("fmod", fmod, Flag(), "Whether the result has the sign of A. Floats need it.");
  }
  absl::StatusOr<Expr> Lower(Expr a, Expr b) const {
    if (fmod) return a.Apply(kRemainder, b);
    if (IsFloat(a.dtype())) return BadAttribute("fmod", "must be 1 for {}", a.dtype());
    return FloorMod(a, b);
  }
};

struct Pow {
  Expr Lower(Expr x, Expr y) const {
    if (Literal(y) == 2) return (x * x).Broadcast(BroadcastShapes(x.shape(), y.shape()).value());
    const auto power_in = [&](DType dtype) {
      return x.Cast(dtype).Apply(kPow, y.Cast(dtype)).Cast(x.dtype());
    };
    if (IsInteger(x.dtype()) && IsInteger(y.dtype())) {
      if (x.dtype() == y.dtype()) return x.Apply(kPow, y);
      return Where(Less(y, 0), power_in(DType::kFloat64), power_in(DType::kUint64));
    }
    const auto is_narrow = [](Expr operand) {
      return AccumulatorOf(operand.dtype()) == DType::kFloat32;
    };
    return power_in(is_narrow(x) && is_narrow(y) ? DType::kFloat32 : DType::kFloat64);
  }
};

struct Clip {
  absl::StatusOr<Expr> Lower(Expr x, std::optional<Expr> min, std::optional<Expr> max) const {
    if (IsFloat(x.dtype()) && min && max && Literal(*min) == 0 && Literal(*max) == 6) {
      return x.Apply(kRelu6);  // Which a convolution can absorb.
    }
    if (IsFloat(x.dtype())) {
      if (!min) min = x.Scalar(-LargestFinite(x.dtype()));
      if (!max) max = x.Scalar(LargestFinite(x.dtype()));
    }
    if (min) {
      ASSIGN_OR_RETURN(const Expr lowest, AsScalar("min", *min));
      x = Max(x, lowest);
    }
    if (!max) return x;
    ASSIGN_OR_RETURN(const Expr highest, AsScalar("max", *max));
    return Min(x, highest);
  }
};

struct CastLike {
  bool saturate = true;
  std::string round_mode = "up";

  void Attrs(AttrVisitor& v) {
    constexpr std::string_view kDoc = "Matters only for 8-bit floats, which are not supported.";
    v.Optional("saturate", saturate, Flag(), kDoc);
    v.Optional("round_mode", round_mode, OneOf{{"up", "down", "nearest"}}, kDoc);
  }
  Expr Lower(Expr input, Expr target_type) const { return input.Cast(target_type.dtype()); }
};

struct Cast {
  DType to = DType::kFloat32;
  CastLike others;

  void Attrs(AttrVisitor& v) {
    v.Required("to", to, NumberedDType(), "The result's dtype.");
    others.Attrs(v);
  }
  Expr Lower(Expr input) const { return input.Cast(to); }
};

OpDef DefineBinary(std::string_view name, std::string_view doc, Opcode opcode) {
  return DefineOp({name, {"A", "B"}, NumberDTypes(), doc, Family::kElementwise}, Fold{opcode});
}

OpDef DefineVariadic(std::string_view name, std::vector<DType> dtypes, std::string_view doc,
                     Fold fold) {
  return DefineOp({name,
                   {OneOrMore("data")},
                   std::move(dtypes),
                   doc,
                   Family::kElementwise,
                   {.edges = Domain::Edges::kNonFinite}},
                  fold);
}

}  // namespace

std::vector<OpDef> ArithmeticOps() {
  const std::vector<DType> floats = FloatDTypes(), numbers = NumberDTypes();
  return {
      DefineUnary("onnx.Abs", numbers, "The absolute value.", kAbs),
      DefineUnary("onnx.Neg", numbers, "-X.", kNeg),
      DefineUnary("onnx.Sign", numbers, "-1, 0 or 1.", Sign),
      DefineUnary("onnx.Floor", floats, "Rounds down.", kFloor),
      DefineUnary("onnx.Ceil", floats, "Rounds up.", Ceil),
      DefineUnary("onnx.Round", floats, "Rounds to the nearest integer, ties to even.", kRound),
      DefineUnary("onnx.Reciprocal", floats, "1 / X.", [](Expr x) { return 1 / x; }),
      DefineUnary("onnx.Sqrt", floats, "The square root.", kSqrt),
      DefineUnary("onnx.Exp", floats, "e to the power X.", kExp),
      DefineUnary("onnx.Log", floats, "The natural logarithm.", kLog),
      DefineUnary("onnx.Sin", floats, "The sine.", kSin),
      DefineUnary("onnx.Cos", floats, "The cosine.", kCos),
      DefineUnary("onnx.Tan", floats, "The tangent.", kTan, {-1.4, 1.4}),
      DefineUnary("onnx.Asin", floats, "The inverse sine.", kAsin, kWithinOne),
      DefineUnary("onnx.Acos", floats, "The inverse cosine.", kAcos, kWithinOne),
      DefineUnary("onnx.Atan", floats, "The inverse tangent.", kAtan),
      DefineUnary("onnx.Sinh", floats, "The hyperbolic sine.", kSinh),
      DefineUnary("onnx.Cosh", floats, "The hyperbolic cosine.", kCosh),
      DefineUnary("onnx.Tanh", floats, "The hyperbolic tangent.", kTanh),
      DefineUnary("onnx.Asinh", floats, "The inverse hyperbolic sine.", kAsinh),
      DefineUnary("onnx.Acosh", floats, "The inverse hyperbolic cosine.", kAcosh, kAboveOne),
      DefineUnary("onnx.Atanh", floats, "The inverse hyperbolic tangent.", kAtanh, kWithinOne),
      DefineUnary("onnx.Sigmoid", floats, "1 / (1 + exp(-X)).", kSigmoid),
      DefineUnary("onnx.Erf", floats, "The error function.", kErf),
      DefineBinary("onnx.Add", "A + B, broadcast.", kAdd),
      DefineBinary("onnx.Sub", "A - B, broadcast.", kSub),
      DefineBinary("onnx.Mul", "A * B, broadcast.", kMul),
      DefineBinary("onnx.Div",
                   "A / B, broadcast. Integers truncate toward zero, and over 0 give the largest "
                   "value, the smallest or 0, by the sign of A.",
                   kDiv),
      DefineOp({"onnx.Mod",
                {"A", "B"},
                numbers,
                "The remainder of A / B, with the sign of B. For integers it is 0 where B is 0.",
                Family::kElementwise},
               Mod()),
      DefineOp({"onnx.Pow",
                {"X", Exact("Y", NumberDTypes())},
                numbers,
                "X to the power Y, broadcast. For integers, a negative Y gives 1 / X^-Y as "
                "onnx.Div would.",
                Family::kElementwise,
                kSmall},
               Pow()),
      DefineVariadic("onnx.Max", numbers, "The largest input, broadcast. NaN wins.", {kMaximum}),
      DefineVariadic("onnx.Min", numbers, "The smallest input, broadcast. NaN wins.", {kMinimum}),
      DefineVariadic("onnx.Sum", floats, "The sum of the inputs, broadcast.", {kAdd}),
      DefineVariadic("onnx.Mean", floats, "The mean of the inputs, broadcast.",
                     {kAdd, /*is_mean=*/true}),
      DefineOp({"onnx.Clip",
                {"input", Optional("min"), Optional("max")},
                numbers,
                "Limits input to [min, max]. NaN passes, and a bound that is left out is the "
                "dtype's last finite value."},
               Clip()),
      DefineOp(
          {"onnx.Cast",
           {Exact("input", AnyDTypes())},
           AnyDTypes(),
           "Converts input to a dtype. Floats to integers truncate and saturate, and NaN gives 0."},
          Cast()),
      DefineOp({"onnx.CastLike",
                {Exact("input", AnyDTypes()), Exact("target_type", AnyDTypes())},
                AnyDTypes(),
                "Converts input to the dtype of target_type."},
               CastLike()),
  };
}

}  // namespace opserve::ops::onnx
