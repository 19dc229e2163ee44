// Activations, and their gradient ops.

#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/norm.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/pointwise.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;

constexpr double kSeluAlpha = 1.6732632423543772, kSeluScale = 1.0507009873554805;

Expr SeLU(Expr x) {
  const Expr wide = IsFloat(x.dtype()) ? x.Widen() : x.Cast(DType::kFloat64);
  return (ops::Elu(wide, kSeluAlpha) * kSeluScale).Cast(x.dtype());
}

// Not a clamp, whose gradient at the corners would not be 0.
Expr HSigmoid(Expr x) {
  return WhereElse(Not(AtMost(x, -3)), WhereElse(Not(AtMost(3, x)), (x + 3) / 6, 1), 0);
}

Expr HSwish(Expr x) { return x.Apply(kHardSwish); }
Expr SiLU(Expr x) { return x * x.Apply(kSigmoid); }
Expr FastGeLU(Expr x) { return x * (x * 1.702).Apply(kSigmoid); }

struct Elu {
  double alpha = 1;

  void Attrs(AttrVisitor& v) { v.Optional("alpha", alpha, Real(), "The depth below 0."); }
  Expr Lower(Expr x) const { return ops::Elu(x, alpha); }
};

struct CeLU {
  double alpha = 1;

  void Attrs(AttrVisitor& v) { v.Optional("alpha", alpha, Real(), "The depth below 0. Not 0."); }
  absl::Status Check() const {
    return alpha == 0 ? BadAttribute("alpha", "must not be 0") : absl::OkStatus();
  }
  Expr Lower(Expr x) const {
    const Expr wide = x.Widen(), is_negative = Less(wide, 0);
    const Expr below = (WhereElse(is_negative, wide, 0) / alpha).Apply(kExpm1) * alpha;
    return Where(is_negative, below, wide).Cast(x.dtype());
  }
};

struct HShrink {
  double lambd = 0.5;

  void Attrs(AttrVisitor& v) { v.Optional("lambd", lambd, Real(), "The threshold."); }
  Expr Lower(Expr x) const { return WhereElse(Not(AtMost(x.Apply(kAbs), lambd)), x, 0); }
};

struct PReLU {
  absl::StatusOr<Expr> Lower(Expr x, Expr weight) const {
    RETURN_IF_ERROR(CheckRank("weight", weight, 1));
    if (weight.count() != 1) {
      RETURN_IF_ERROR(
          CheckShape("weight", weight, {x.rank() < 2 ? 1 : x.dim(1)}, "the channels of x"));
    }
    const Expr slope = weight.count() == 1 ? weight.Reshape({}) : weight.AlongAxis(1, x.rank());
    return LeakyRelu(x, slope);
  }
};

struct PReLUGrad {
  absl::StatusOr<Exprs> Lower(Expr dy, Expr x, Expr weight) const {
    const auto forward = [](std::span<const Expr> inputs) -> absl::StatusOr<Exprs> {
      ASSIGN_OR_RETURN(const Expr y, PReLU().Lower(inputs[0], inputs[1]));
      return Exprs{y};
    };
    return Vjp(forward, Exprs{x, weight}, Exprs{dy});
  }
};

struct GeLUGrad {
  absl::StatusOr<Expr> Lower(Expr dy, Expr x, Expr y) const {
    RETURN_IF_ERROR(CheckShape("y", y, x.shape(), "that of x"));
    return GradientOf([](Expr input) { return input.Apply(kGelu); }, x, dy);
  }
};

struct LogSoftmax {
  int64_t axis = -1;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "The axis to normalise."); }
  absl::StatusOr<Expr> Lower(Expr logits) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, logits));
    return ops::LogSoftmax(logits, along);
  }
};

struct SoftmaxGrad {
  bool is_log;
  int64_t axis = -1;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "The normalised axis."); }
  absl::StatusOr<Expr> Lower(Expr y, Expr dy) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, y));
    RETURN_IF_ERROR(CheckShape("dy", dy, y.shape(), "that of y"));
    const Expr p = y.Widen(), g = dy.Widen();
    return (is_log ? g - p.Apply(kExp) * Sum(g, {along}) : p * (g - Sum(g * p, {along})))
        .Cast(y.dtype());
  }
};

OpDef DefineSoftmaxGrad(std::string_view name, bool is_log, std::string_view doc) {
  return DefineOp(
      {name, {Shaped("y", "NC"), Shaped("dy", "NC")}, FloatDTypes(), doc, Family::kOther, kSmall},
      SoftmaxGrad{is_log});
}

}  // namespace

std::vector<OpDef> ActivationOps() {
  using enum Family;
  const std::vector<DType> floats = FloatDTypes();
  const std::vector<InputSchema> dy_and_x = {"dy", "x"};
  return {
      DefineUnary("ReLU", NumberDTypes(), "max(x, 0). NaN passes.", kRelu, {-8, 8}),
      DefineUnary("ReLU6", floats, "min(max(x, 0), 6). NaN passes.", kRelu6, {-8, 8}),
      DefineUnary("Sigmoid", WithComplex(floats), "1 / (1 + exp(-x)).", kSigmoid),
      DefineUnary("GeLU", floats, "The Gaussian error linear unit, in its tanh form.", kGelu),
      DefineFunction("FastGeLU", FastGeLU, "x * sigmoid(1.702 x)."),
      DefineFunction("SiLU", SiLU, "x * sigmoid(x)."),
      DefineFunction("Softplus", Softplus, "log(1 + exp(x))."),
      DefineFunction(
          "Softsign", [](Expr x) { return x / (1 + x.Apply(kAbs)); }, "x / (1 + |x|)."),
      DefineFunction("Mish", Mish, "x * tanh(log(1 + exp(x)))."),
      DefineFunction("HSigmoid", HSigmoid, "(x + 3) / 6, clipped to [0, 1]."),
      DefineFunction("HSwish", HSwish, "x * HSigmoid(x)."),
      DefineUnary("SeLU", NumberDTypes(), "The scaled exponential linear unit. Integers truncate.",
                  SeLU),
      DefineOp({"Elu", {"x"}, floats, "x, and below 0 alpha * (exp(x) - 1).", kElementwise}, Elu()),
      DefineOp(
          {"CeLU", {"x"}, floats, "x, and below 0 alpha * (exp(x / alpha) - 1).", kElementwise},
          CeLU()),
      DefineOp({"HShrink", {"x"}, floats, "x, and 0 where |x| is at most lambd.", kElementwise},
               HShrink()),
      DefineOp({"PReLU",
                {Shaped("x", "NCL"), Shaped("weight", "C")},
                floats,
                "x, and below 0 x times its channel's weight, or the only weight.",
                kOther,
                kSmall},
               PReLU()),
      DefineOp(
          {"LogSoftmax", {"logits"}, floats, "The logarithm of the softmax.", kSoftmax, kTerms},
          LogSoftmax()),
      DefineGradient(
          "ReluGrad", {"dy", "y"}, "The gradient of ReLU, from its result.",
          [](Expr dy, Expr y) { return WhereElse(Less(0, y), dy, 0); }, {}, NumberDTypes()),
      DefineGradient("ReLU6Grad", dy_and_x, "The gradient of ReLU6, which is 0 at both corners.",
                     [](Expr dy, Expr x) { return WhereElse(Less(0, x) * Less(x, 6), dy, 0); },
                     {-8, 8}),
      DefineGradient("SigmoidGrad", {"y", "dy"}, "The gradient of Sigmoid, from its result.",
                     [](Expr y, Expr dy) { return dy * y * (1 - y); }),
      DefineGradient("EluGrad", {"dy", "y"},
                     "The gradient of Elu with an alpha of 1, from its result.",
                     [](Expr dy, Expr y) { return Where(Less(y, 0), dy * (y + 1), dy); }),
      DefineOp(
          {"GeLUGrad", Alike({"dy", "x", "y"}), floats, "The gradient of GeLU.", kOther, kSmall},
          GeLUGrad()),
      DefineBackward("FastGeLUGrad", dy_and_x, "The gradient of FastGeLU.", Function{FastGeLU}),
      DefineBackward("SiLUGrad", dy_and_x, "The gradient of SiLU.", Function{SiLU}),
      DefineBackward("SoftplusGrad", dy_and_x, "The gradient of Softplus.", Function{Softplus}),
      DefineBackward("HSigmoidGrad", dy_and_x, "The gradient of HSigmoid.", Function{HSigmoid}),
      DefineBackward("HSwishGrad", dy_and_x, "The gradient of HSwish.", Function{HSwish}),
      DefineBackward("HShrinkGrad", dy_and_x, "The gradient of HShrink.", HShrink()),
      DefineOp({.name = "PReLUGrad",
                .inputs = {Shaped("dy", "NCL"), Shaped("x", "NCL"), Shaped("weight", "C")},
                .dtypes = floats,
                .doc = "The gradients of PReLU.",
                .domain = kSmall,
                .outputs = {{"dx"}, {"dw"}}},
               PReLUGrad()),
      DefineSoftmaxGrad("SoftmaxGrad", /*is_log=*/false,
                        "The gradient of Softmax, from its result."),
      DefineSoftmaxGrad("LogSoftmaxGrad", /*is_log=*/true,
                        "The gradient of LogSoftmax, from its result."),
  };
}

}  // namespace opserve::ops::mindspore
