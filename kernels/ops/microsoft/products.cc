// Matrix products and convolutions, with what ONNX Runtime has fused into them. Compiling fuses the
// same steps again.

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/conv.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/microsoft/families.h"
#include "kernels/ops/onnx/conv.h"
#include "kernels/ops/onnx/matmul.h"

namespace opserve::ops::microsoft {
namespace {

using enum Opcode;
using OptionalExpr = std::optional<Expr>;

// ONNX's op of that name, with its attributes in their order.
struct Activation {
  std::string_view name;
  size_t parameter_count;
  Expr (*apply)(Expr x, double first, double second);
};

constexpr Activation kActivations[] = {
    {"", 0, [](Expr x, double, double) { return x; }},
    {"Clip", 2,
     [](Expr x, double low, double high) {
       return low == 0 && high == 6 ? x.Apply(kRelu6) : Clamp(x, low, high);
     }},
    {"Elu", 1, [](Expr x, double alpha, double) { return Elu(x, alpha); }},
    {"HardSigmoid", 2, HardSigmoid},
    {"LeakyRelu", 1, [](Expr x, double alpha, double) { return LeakyRelu(x, alpha); }},
    {"Relu", 0, [](Expr x, double, double) { return x.Apply(kRelu); }},
    {"Selu", 2, [](Expr x, double alpha, double gamma) { return Elu(x, alpha) * gamma; }},
    {"Sigmoid", 0, [](Expr x, double, double) { return x.Apply(kSigmoid); }},
    {"Softplus", 0, [](Expr x, double, double) { return Softplus(x); }},
    {"Softsign", 0, [](Expr x, double, double) { return x / (1 + x.Apply(kAbs)); }},
    {"Tanh", 0, [](Expr x, double, double) { return x.Apply(kTanh); }},
    {"ThresholdedRelu", 1,
     [](Expr x, double alpha, double) { return WhereElse(Less(alpha, x), x, 0); }},
};

struct FusedActivation {
  std::optional<std::string> name;

  void Visit(AttrVisitor& v) {
    OneOf names;
    for (const Activation& each : std::span(kActivations).subspan(1)) {
      names.choices.push_back(each.name);
    }
    v.Optional("activation", name, names, "ONNX's op that follows, if any.");
  }
  const Activation& get() const {
    return *std::ranges::find(kActivations, name.value_or(""), &Activation::name);
  }
  Expr Apply(Expr x, std::vector<double> parameters) const {
    parameters.resize(2);
    // With no parameter, an activation is one step, or rounds once by itself.
    const Expr input = get().parameter_count > 0 ? x.Widen() : x;
    return get().apply(input, parameters[0], parameters[1]).Cast(x.dtype());
  }
};

struct FusedMatMul {
  double alpha = 1;
  bool transpose_a = false, transpose_b = false, transpose_batch_a = false,
       transpose_batch_b = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("alpha", alpha, Real(), "Scales the product.");
    v.Optional("transA", transpose_a, Flag(), "Whether to transpose the matrices of A.");
    v.Optional("transB", transpose_b, Flag(), "Whether to transpose the matrices of B.");
    v.Optional("transBatchA", transpose_batch_a, Flag(),
               "Whether the first axis of A first moves to the last place but one.");
    v.Optional("transBatchB", transpose_batch_b, Flag(), "Likewise for B.");
  }

  static Expr Arranged(Expr x, bool transpose_batch, bool transpose) {
    if (x.rank() < 2) return x;
    if (transpose_batch) x = x.MoveAxis(0, x.rank() - 2);
    return transpose ? x.MoveAxis(x.rank() - 1, x.rank() - 2) : x;
  }

  absl::StatusOr<Expr> Lower(Expr a, Expr b) const {
    const Expr left = Arranged(a, transpose_batch_a, transpose_a);
    const Expr right = Arranged(b, transpose_batch_b, transpose_b);
    if (alpha == 1) return onnx::MatMul().Lower(left, right);
    ASSIGN_OR_RETURN(const Expr product, onnx::MatMul().Lower(left.Widen(), right.Widen()));
    return (product * alpha).Cast(a.dtype());
  }
};

struct FusedGemm {
  onnx::Gemm gemm;
  FusedActivation activation;
  std::optional<double> alpha, beta, gamma;

  void Attrs(AttrVisitor& v) {
    gemm.Attrs(v);
    activation.Visit(v);
    v.Optional("activation_alpha", alpha, Real(), "For an activation that has an alpha.");
    v.Optional("activation_beta", beta, Real(), "For HardSigmoid.");
    v.Optional("activation_gamma", gamma, Real(), "For Selu.");
  }
  bool is_selu() const { return activation.name == "Selu"; }
  std::optional<double> second() const { return is_selu() ? gamma : beta; }

  absl::Status Check() const {
    if (activation.name == "Clip") return BadAttribute("activation", "Clip is only for FusedConv");
    const size_t count = activation.get().parameter_count;
    if ((count < 1 || alpha) && (count < 2 || second())) return absl::OkStatus();
    return BadAttribute("activation", "{} needs activation_{}", activation.get().name,
                        !alpha      ? "alpha"
                        : is_selu() ? "gamma"
                                    : "beta");
  }
  absl::StatusOr<Expr> Lower(Expr a, Expr b, OptionalExpr c) const {
    ASSIGN_OR_RETURN(const Expr y, gemm.Lower(a, b, c));
    return activation.Apply(y, {alpha.value_or(0), second().value_or(0)});
  }
};

struct GemmFastGelu {
  absl::StatusOr<Expr> Lower(Expr x, Expr weight, OptionalExpr bias) const {
    RETURN_IF_ERROR(CheckRank("W", weight, 2));
    RETURN_IF_ERROR(CheckBias("bias", bias, weight.dim(1)));
    ASSIGN_OR_RETURN(const Expr product, onnx::MatMul().Lower(x, weight));
    return (bias ? product + *bias : product).Apply(kGelu);
  }
};

struct FusedConv {
  onnx::Conv conv;
  FusedActivation activation;
  std::vector<double> parameters;

  void Attrs(AttrVisitor& v) {
    conv.Attrs(v);
    activation.Visit(v);
    v.Optional("activation_params", parameters, Reals(),
               "The activation's attributes, or the bounds of Clip.");
  }
  absl::Status Check() const {
    RETURN_IF_ERROR(conv.Check());
    const size_t count = activation.get().parameter_count;
    if (parameters.size() == count) return absl::OkStatus();
    return BadAttribute("activation_params", "must hold {} values for this activation, got {}",
                        count, parameters.size());
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr weight, OptionalExpr bias, OptionalExpr z) const {
    ASSIGN_OR_RETURN(const Expr y, conv.Lower(x, weight, bias));
    if (z) RETURN_IF_ERROR(CheckShape("Z", *z, y.shape(), "like the result"));
    return activation.Apply(z ? y + *z : y, parameters);
  }
};

struct NhwcConv {
  onnx::Conv conv;

  void Attrs(AttrVisitor& v) { conv.Attrs(v); }
  absl::Status Check() const { return conv.Check(); }
  absl::StatusOr<Expr> Lower(Expr x, Expr weight, OptionalExpr bias) const {
    RETURN_IF_ERROR(CheckRank("X", x, 3, 5));
    RETURN_IF_ERROR(CheckRank("W", weight, x.rank()));
    const int last = x.rank() - 1;
    ASSIGN_OR_RETURN(const Expr y, conv.Lower(x.MoveAxis(last, 1), weight.MoveAxis(last, 1), bias));
    return y.MoveAxis(1, last);
  }
};

}  // namespace

std::vector<OpDef> ProductOps() {
  const std::vector<DType> floats = FloatDTypes();
  return {
      DefineOp({.name = "onnx.microsoft.FusedMatMul",
                .inputs = {Shaped("A", "KKK"), Shaped("B", "KKK")},
                .dtypes = floats,
                .doc = "alpha * A B, as in NumPy, of operands that may be transposed.",
                .domain = kSmall},
               FusedMatMul()),
      DefineOp({.name = "onnx.microsoft.FusedGemm",
                .inputs = {Shaped("A", "KK"), Shaped("B", "KK"), Optional(Shaped("C", "K"))},
                .dtypes = floats,
                .doc = "onnx.Gemm, and then an activation.",
                .domain = kSmall},
               FusedGemm()),
      DefineOp({.name = "onnx.microsoft.GemmFastGelu",
                .inputs = {Shaped("X", "*K"), Shaped("W", "KN"), Optional(Shaped("bias", "N"))},
                .dtypes = floats,
                .doc = "The GELU of X W + bias, in its tanh form.",
                .domain = kSmall},
               GemmFastGelu()),
      DefineOp({.name = "onnx.microsoft.FusedConv",
                .inputs = {Shaped("X", "NC55"), Shaped("W", "OC32"), Optional(Shaped("B", "O")),
                           Optional(Shaped("Z", "NO34"))},
                .dtypes = floats,
                .doc = "onnx.Conv plus Z, and then an activation.",
                .domain = kSmall},
               FusedConv()),
      DefineOp({.name = "onnx.microsoft.NhwcConv",
                .inputs = {Shaped("X", "N55C"), Shaped("W", "O32C"), Optional(Shaped("B", "O"))},
                .dtypes = floats,
                .doc = "onnx.Conv with the channels last, in X, in W and in the result.",
                .domain = kSmall},
               NhwcConv()),
  };
}

}  // namespace opserve::ops::microsoft
