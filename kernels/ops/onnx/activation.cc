#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/norm.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

using enum Opcode;

struct Elu {
  double alpha = 1;

  void Attrs(AttrVisitor& v) { v.Optional("alpha", alpha, Real(), "The depth below 0."); }
  Expr Lower(Expr x) const { return ops::Elu(x, alpha); }
};

struct LeakyRelu {
  double alpha = 0.01;

  void Attrs(AttrVisitor& v) { v.Optional("alpha", alpha, Real(), "The slope below 0."); }
  Expr Lower(Expr x) const { return ops::LeakyRelu(x.Widen(), alpha).Cast(x.dtype()); }
};

struct PRelu {
  absl::StatusOr<Expr> Lower(Expr x, Expr slope) const {
    RETURN_IF_ERROR(CheckBroadcastsTo("slope", slope, x.shape()));
    return ops::LeakyRelu(x, slope);
  }
};

struct Gelu {
  std::string approximate = "none";

  void Attrs(AttrVisitor& v) {
    v.Optional("approximate", approximate, OneOf{{"none", "tanh"}}, "The form to use.");
  }
  Expr Lower(Expr x) const { return approximate == "tanh" ? x.Apply(kGelu) : ops::Gelu(x); }
};

struct HardSigmoid {
  double alpha = 0.2, beta = 0.5;

  void Attrs(AttrVisitor& v) {
    v.Optional("alpha", alpha, Real(), "The slope.");
    v.Optional("beta", beta, Real(), "The value at 0.");
  }
  Expr Lower(Expr x) const { return ops::HardSigmoid(x, alpha, beta); }
};

struct Softmax {
  Expr (*function)(Expr x, int axis);
  int64_t axis = -1;

  void Attrs(AttrVisitor& v) { v.Optional("axis", axis, Integer(), "The axis to normalise."); }
  absl::StatusOr<Expr> Lower(Expr input) const {
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", axis, input));
    return function(input, along);
  }
};

}  // namespace

std::vector<OpDef> ActivationOps() {
  using enum Family;
  const std::vector<DType> floats = FloatDTypes();
  return {
      DefineUnary("onnx.Relu", NumberDTypes(), "max(X, 0). NaN passes.", kRelu, {-8, 8}),
      DefineOp({"onnx.Elu", {"X"}, floats, "X, and below 0 alpha * (exp(X) - 1).", kElementwise},
               Elu()),
      DefineOp(
          {"onnx.LeakyRelu", {"X"}, floats, "X above 0, and elsewhere alpha * X.", kElementwise},
          LeakyRelu()),
      DefineOp({"onnx.PRelu",
                {"X", "slope"},
                NumberDTypes(),
                "X above 0, and elsewhere slope * X.",
                kElementwise,
                kSmall},
               PRelu()),
      DefineOp({"onnx.Gelu", {"X"}, floats, "The Gaussian error linear unit.", kElementwise},
               Gelu()),
      DefineOp(
          {"onnx.HardSigmoid", {"X"}, floats, "alpha * X + beta, clipped to [0, 1].", kElementwise},
          HardSigmoid()),
      DefineUnary("onnx.HardSwish", floats, "X times X / 6 + 0.5 clipped to [0, 1].",
                  [](Expr x) { return x.Widen().Apply(kHardSwish).Cast(x.dtype()); }),
      DefineUnary("onnx.Softplus", floats, "log(1 + exp(X)).", Softplus),
      DefineUnary("onnx.Mish", floats, "X * tanh(log(1 + exp(X))).", Mish),
      DefineOp({"onnx.Softmax",
                {"input"},
                floats,
                "exp(input) over its sum on one axis.",
                kSoftmax,
                kTerms},
               Softmax{ops::Softmax}),
      DefineOp(
          {"onnx.LogSoftmax", {"input"}, floats, "The logarithm of the softmax.", kSoftmax, kTerms},
          Softmax{LogSoftmax}),
  };
}

}  // namespace opserve::ops::onnx
