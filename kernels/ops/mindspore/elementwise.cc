// Arithmetic, rounding and casts.

#include "kernels/ops/lib/elementwise.h"

#include "kernels/ops/lib/complex.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/image_attrs.h"
#include "kernels/ops/mindspore/pointwise.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;

struct SoftShrink {
  double lambd = 0.5;

  void Attrs(AttrVisitor& v) { v.Optional("lambd", lambd, Real{.min = 0}, "The distance."); }
  Expr Lower(Expr x) const { return (x - lambd).Apply(kRelu) - (-lambd - x).Apply(kRelu); }
};

struct Cast {
  static constexpr bool kTakesDynamicSizes = true;

  DType dtype = DType::kFloat32;

  void Attrs(AttrVisitor& v) {
    v.Required("dtype", dtype, AnyDType{.takes_complex = true}, "The result's dtype.");
  }
  Expr Lower(Expr x) const { return x.Cast(dtype); }
};

struct BiasAdd {
  static constexpr bool kTakesDynamicSizes = true;

  DataFormat format;

  void Attrs(AttrVisitor& v) {
    v.Optional("data_format", format.name, OneOf{{"NCHW", "NCDHW", "NHWC"}},
               "The channels are axis 1, or with NHWC the last.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr x, Expr bias) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, 5));
    const int axis = format.ChannelAxis(x);
    RETURN_IF_ERROR(CheckShape("bias", bias, {x.dim(axis)}, "the channels of x"));
    return lowering.types_only() ? x : x + bias.AlongAxis(axis, x.rank());
  }
};

struct BiasAddGrad {
  BiasAdd forward;

  void Attrs(AttrVisitor& v) { forward.Attrs(v); }
  absl::StatusOr<Expr> Lower(Expr dout) const {
    RETURN_IF_ERROR(CheckRank("dout", dout, 2, 5));
    Dims others = Iota(dout.rank());
    Erase(others, forward.format.ChannelAxis(dout));
    return Sum(dout, others).Flat();
  }
};

Expr FloorDiv(Expr x, Expr y) {
  if (IsFloat(x.dtype())) return (x.Widen() / y.Widen()).Apply(kFloor);
  return x / y - Not(Equal(x.Apply(kRemainder, y), FloorMod(x, y)));
}

Expr TruncateDiv(Expr x, Expr y) {
  return IsFloat(x.dtype()) ? Trunc(x.Widen() / y.Widen()) : x / y;
}

// x / y, and 0 where `decider` is 0.
Expr QuotientOrZero(Expr x, Expr y, Expr decider) {
  const Expr counts = Not(Equal(decider, 0));
  return WhereElse(counts, x / WhereElse(counts, y, 1), 0);
}

Expr MulNoNan(Expr x, Expr y) { return WhereElse(Max(Not(Equal(y, 0)), IsFinite(x)), x, 0) * y; }

Expr Xlogy(Expr x, Expr y) {
  const Expr wide = x.Widen();
  return wide * WhereElse(Not(Equal(wide, 0)), y.Widen(), 1).Apply(kLog);
}

Expr SquaredDifference(Expr x, Expr y) { return (x - y) * (x - y); }

Expr Heaviside(Expr x, Expr y) { return Where(Equal(x, 0), y, Less(0, x)); }

struct AddN {
  absl::StatusOr<Expr> Lower(std::span<const Expr> inputs) const {
    for (const Expr x : inputs) {
      RETURN_IF_ERROR(CheckShape("each input", x, inputs[0].shape(), "that of the first"));
    }
    return Fold(kAdd, inputs).Cast(inputs[0].dtype());
  }
};

struct AddScaled {
  Opcode opcode;

  Expr Lower(Expr input_data, Expr x1, Expr x2, Expr value) const {
    const Expr wide = input_data.Widen();
    const Expr scaled = (value.Cast(wide.dtype()) * x1.Widen()).Apply(opcode, x2.Widen());
    return (wide + scaled).Cast(input_data.dtype());
  }
};

struct Lerp {
  Expr Lower(Expr start, Expr end, Expr weight) const {
    const Expr from = start.Widen();
    return (from + (end.Widen() - from) * weight.Cast(from.dtype())).Cast(start.dtype());
  }
};

struct NanToNum {
  double nan = 0;
  std::optional<double> posinf, neginf;

  void Attrs(AttrVisitor& v) {
    v.Optional("nan", nan, Real(), "What NaN becomes.");
    v.Optional("posinf", posinf, Real(), "What infinity becomes. By default the largest number.");
    v.Optional("neginf", neginf, Real(), "What -infinity becomes. By default the lowest number.");
  }
  Expr Lower(Expr x) const {
    const double largest = LargestFinite(x.dtype());
    const Expr capped = Where(Equal(x, INFINITY), x.Scalar(posinf.value_or(largest)), x);
    const Expr bounded = Where(Equal(x, -INFINITY), x.Scalar(neginf.value_or(-largest)), capped);
    return WhereElse(Equal(x, x), bounded, nan);
  }
};

// The gradients of Maximum or Minimum, and theirs.
struct ExtremeGrad {
  Opcode opcode;
  bool grad_x = true, grad_y = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("grad_x", grad_x, Boolean(), "Whether x1 has a gradient, rather than zeros.");
    v.Optional("grad_y", grad_y, Boolean(), "Whether x2 has a gradient, rather than zeros.");
  }
  absl::StatusOr<Exprs> Lower(Expr x1, Expr x2, Expr grads) const {
    if (!BroadcastShapes(x1.shape(), x2.shape())) {
      return BadShape("the shapes of x1 and x2 do not broadcast: {} and {}", x1.type(), x2.type());
    }
    const auto extreme = [&](std::span<const Expr> x) {
      return Exprs{
          Apply(opcode, grad_x ? x[0] : StopGradient(x[0]), grad_y ? x[1] : StopGradient(x[1]))};
    };
    return Vjp(extreme, Exprs{x1, x2}, Exprs{grads});
  }
};

struct ExtremeGradGrad {
  ExtremeGrad first;

  void Attrs(AttrVisitor& v) { first.Attrs(v); }
  absl::StatusOr<Exprs> Lower(Expr x1, Expr x2, Expr dy1, Expr dy2) const {
    RETURN_IF_ERROR(CheckShape("dy1", dy1, x1.shape(), "that of x1"));
    RETURN_IF_ERROR(CheckShape("dy2", dy2, x2.shape(), "that of x2"));
    const TensorType result{x1.dtype(), BroadcastShapes(x1.shape(), x2.shape()).value_or(Dims())};
    RETURN_IF_ERROR(CheckSizeFits(result));
    const auto gradients = [&](std::span<const Expr> x) { return first.Lower(x[0], x[1], x[2]); };
    return Vjp(gradients, Exprs{x1, x2, Full(x1.builder(), result, 0)}, Exprs{dy1, dy2});
  }
};

OpDef DefineExtremeGrad(std::string_view name, Opcode opcode, std::string_view doc) {
  return DefineOp({.name = name,
                   .inputs = Alike({"x1", "x2", "grads"}),
                   .dtypes = NumberDTypes(),
                   .doc = doc,
                   .domain = kSmall,
                   .outputs = {{"y1"}, {"y2"}}},
                  ExtremeGrad{opcode});
}

OpDef DefineExtremeGradGrad(std::string_view name, Opcode opcode, std::string_view doc) {
  return DefineOp({.name = name,
                   .inputs = Alike({"x1", "x2", "dy1", "dy2"}),
                   .dtypes = NumberDTypes(),
                   .doc = doc,
                   .domain = kSmall,
                   .outputs = {{"sopd_x1"}, {"sopd_x2"}, {"sopd_grad"}}},
                  ExtremeGradGrad{{opcode}});
}

OpDef DefineAddN(std::string_view name, std::string_view doc) {
  return DefineOp({name,
                   {Shaped(OneOrMore("x"), "*")},
                   WithComplex(NumberDTypes()),
                   doc,
                   Family::kOther,
                   {.edges = Domain::Edges::kNonFinite}},
                  AddN());
}

OpDef DefineAddScaled(std::string_view name, Opcode opcode, std::string_view doc) {
  return DefineOp({name,
                   {"input_data", "x1", "x2", Mixed("value")},
                   NumberDTypes(),
                   doc,
                   Family::kElementwise,
                   kPositive},
                  AddScaled{opcode});
}

OpDef DefineRounding(std::string_view name, std::string_view doc, Expr (*round)(Expr)) {
  return DefineUnary(name, NumberDTypes(), doc,
                     [round](Expr x) { return IsFloat(x.dtype()) ? round(x) : x; });
}

}  // namespace

std::vector<OpDef> ElementwiseOps() {
  const std::vector<DType> any = WithComplex(AnyDTypes()), numbers = WithComplex(NumberDTypes()),
                           inexact = WithComplex(FloatDTypes());
  const auto to_nearest = [](Expr x) { return x.Apply(kRound); };
  const auto reciprocal = [](Expr x) { return 1 / x; };
  const auto reciprocal_grad = [](Expr y, Expr dy) { return -dy * y * y; };
  return {
      DefineBinary("Add", kAdd, "x + y, broadcast.", {}, any),
      DefineBinary("Sub", kSub, "x - y, broadcast.", {}, any),
      DefineBinary("Mul", kMul, "x * y, broadcast.", {}, any),
      DefineBinary("Div", kDiv,
                   "x / y, broadcast. Integers truncate toward zero, and over 0 give the largest "
                   "value, the smallest or 0, by the sign of x.",
                   {}, any),
      DefineBinary("Maximum", kMaximum, "The larger of x and y, broadcast. NaN wins."),
      DefineBinary("Minimum", kMinimum, "The smaller of x and y, broadcast. NaN wins."),
      DefineBinary("Pow", kPow,
                   "x to the power y, broadcast. Exact for integers, where a negative y gives 1 / "
                   "x^-y as Div would.",
                   kSmall, any),
      DefineBinary("AddV2", kAdd, "As Add.", {}, any),
      DefineBinary("RealDiv", kDiv, "As Div.", {}, any),
      DefineBinary("FloorDiv", FloorDiv, "x / y rounded down, broadcast."),
      DefineBinary("TruncateDiv", TruncateDiv, "x / y rounded toward zero, broadcast."),
      DefineBinary("FloorMod", FloorMod,
                   "The remainder of x / y with the sign of y, broadcast. For integers it is 0 "
                   "where y is 0."),
      DefineBinary("Mod", kRemainder,
                   "The remainder of x / y with the sign of x, broadcast. For integers it is 0 "
                   "where y is 0."),
      DefineBinary("TruncateMod", kRemainder, "As Mod."),
      DefineBinary(
          "DivNoNan", [](Expr x, Expr y) { return QuotientOrZero(x, y, y); },
          "x / y, and 0 where y is 0, broadcast.", {}, any),
      DefineBinary("MulNoNan", MulNoNan, "x * y, and 0 where y is 0, broadcast."),
      DefineBinary(
          "Xdivy", [](Expr x, Expr y) { return QuotientOrZero(x, y, x); },
          "x / y, and 0 where x is 0, broadcast.", {}, inexact),
      DefineBinary("Xlogy", Xlogy, "x * log(y), and 0 where x is 0, broadcast.", kPositive,
                   inexact),
      DefineBinary("SquaredDifference", SquaredDifference, "(x - y)^2, broadcast."),
      DefineBinary(
          "Heaviside", Heaviside,
          "0 where x is negative, 1 where it is positive, and y where it is 0, broadcast."),
      DefineBinary(
          "Fmax", [](Expr x, Expr y) { return Where(Max(AtMost(y, x), IsNaN(y)), x, y); },
          "The larger of x and y, broadcast. NaN loses."),
      DefineBinary(
          "Fmin", [](Expr x, Expr y) { return Where(Max(AtMost(x, y), IsNaN(y)), x, y); },
          "The smaller of x and y, broadcast. NaN loses."),
      DefineAddN("AddN", "The sum of tensors of one shape."),
      DefineAddN("AccumulateNV2", "As AddN."),
      DefineAddScaled("Addcmul", kMul, "input_data + value * x1 * x2, broadcast."),
      DefineAddScaled("Addcdiv", kDiv, "input_data + value * x1 / x2, broadcast."),
      DefineOp({"Lerp",
                {"start", "end", {"weight", Role::kMixed, FloatDTypes()}},
                FloatDTypes(),
                "start + (end - start) * weight, broadcast.",
                Family::kElementwise,
                kSmall},
               Lerp()),
      DefineOp({"NanToNum",
                {"x"},
                FloatDTypes(),
                "Replaces NaN and the infinities.",
                Family::kElementwise},
               NanToNum()),
      DefineUnary("Reciprocal", numbers, "1 / x, as Div gives it.", reciprocal),
      DefineUnary("Inv", numbers, "As Reciprocal.", reciprocal),
      DefineUnary(
          "Sign", numbers, "-1, 0 or 1, or a complex x over its absolute value. NaN gives 0.",
          [](Expr x) {
            return IsFloat(x.dtype()) ? Sign(x).Cast(DType::kInt8).Cast(x.dtype()) : Sign(x);
          }),
      DefineRounding("Floor", "Rounds down.", [](Expr x) { return x.Apply(kFloor); }),
      DefineRounding("Ceil", "Rounds up.", Ceil),
      DefineRounding("Trunc", "Rounds toward zero.", Trunc),
      DefineRounding("Round", "Rounds to the nearest integer, ties to even.", to_nearest),
      DefineRounding("Rint", "As Round.", to_nearest),
      DefineUnary("Abs", numbers, "The absolute value, which is real.", Magnitude),
      DefineUnary("Neg", numbers, "-x.", kNeg),
      DefineUnary("Square", any, "x * x.",
                  [](Expr x) { return x.dtype() == DType::kBool ? x : x * x; }),
      DefineOp({"SoftShrink",
                {"x"},
                FloatDTypes(),
                "Moves x toward 0 by lambd, and stops at 0.",
                Family::kElementwise},
               SoftShrink()),
      DefineOp(
          {.name = "Cast",
           .inputs = {"x"},
           .dtypes = any,
           .doc = "Converts x. Floats round to nearest even, integers wrap, and bool is x != 0. "
                  "Floats to integers truncate and saturate, and NaN gives 0. A complex number "
                  "gives its real part.",
           .call = {"x", "dtype"}},
          Cast()),
      DefineOp({"BiasAdd", {"x", "bias"}, NumberDTypes(), "Adds one value to each channel."},
               BiasAdd()),
      DefineOp({"BiasAddGrad",
                {Shaped("dout", "NCHW")},
                NumberDTypes(),
                "The gradient of BiasAdd's bias: a sum for each channel.",
                Family::kOther,
                kTerms},
               BiasAddGrad()),
      DefineBackward("SoftShrinkGrad", {"input_grad", "input_x"}, "The gradient of SoftShrink.",
                     SoftShrink()),
      DefineGradient("AbsGrad", {"x", "dy"}, "The gradient of Abs.",
                     [](Expr x, Expr dy) { return dy * Sign(x); }),
      DefineGradient("ReciprocalGrad", {"y", "dy"}, "The gradient of Reciprocal, from its result.",
                     reciprocal_grad, kSmall, inexact),
      DefineGradient("InvGrad", {"y", "dy"}, "As ReciprocalGrad.", reciprocal_grad, kSmall,
                     numbers),
      DefineExtremeGrad("MaximumGrad", kMaximum, "The gradients of Maximum."),
      DefineExtremeGrad("MinimumGrad", kMinimum, "The gradients of Minimum."),
      DefineExtremeGradGrad("MaximumGradGrad", kMaximum, "The gradients of MaximumGrad."),
      DefineExtremeGradGrad("MinimumGradGrad", kMinimum, "The gradients of MinimumGrad."),
  };
}

}  // namespace opserve::ops::mindspore
