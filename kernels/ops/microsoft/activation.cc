#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/norm.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/microsoft/families.h"

namespace opserve::ops::microsoft {
namespace {

// x plus a vector along its last axis, not yet rounded.
absl::StatusOr<Expr> Biased(std::string_view name, Expr x, std::string_view bias_name, Expr bias) {
  RETURN_IF_ERROR(CheckRank(name, x, 1, kMaxRank));
  RETURN_IF_ERROR(CheckShape(bias_name, bias, {x.dim(-1)}, "along the last axis"));
  return x.Widen() + bias.Widen();
}

struct BiasGelu {
  absl::StatusOr<Expr> Lower(Expr a, Expr b) const {
    ASSIGN_OR_RETURN(const Expr sum, Biased("A", a, "B", b));
    return Gelu(sum).Cast(a.dtype());
  }
};

struct FastGelu {
  absl::StatusOr<Expr> Lower(Expr x, std::optional<Expr> bias) const {
    ASSIGN_OR_RETURN(const Expr sum, bias ? Biased("X", x, "bias", *bias) : x);
    return sum.Apply(Opcode::kGelu).Cast(x.dtype());
  }
};

struct QuickGelu {
  double alpha = 1.702;

  void Attrs(AttrVisitor& v) { v.Optional("alpha", alpha, Real(), "With 1, this is SiLU."); }
  Expr Lower(Expr x) const {
    const Expr wide = x.Widen();
    return (wide * (alpha == 1 ? wide : wide * alpha).Apply(Opcode::kSigmoid)).Cast(x.dtype());
  }
};

struct BiasSplitGelu {
  absl::StatusOr<Expr> Lower(Expr x, Expr bias) const {
    ASSIGN_OR_RETURN(const Expr sum, Biased("X", x, "bias", bias));
    if (x.dim(-1) % 2 != 0) return BadShape("the last axis of X must be even, got {}", x.type());
    const Exprs halves = Split(sum, x.rank() - 1, Dims(2, x.dim(-1) / 2));
    return (halves[0] * Gelu(halves[1])).Cast(x.dtype());
  }
};

struct BiasAdd {
  absl::StatusOr<Expr> Lower(Expr x, Expr bias, Expr skip) const {
    ASSIGN_OR_RETURN(const Expr sum, Biased("X", x, "bias", bias));
    RETURN_IF_ERROR(CheckShape("skip", skip, x.shape(), "like X"));
    return (sum + skip.Widen()).Cast(x.dtype());
  }
};

struct BiasSoftmax {
  int64_t axis = 1;
  bool is_inner_broadcast = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("axis", axis, Integer(), "The first of the axes that make up a row.");
    v.Required("is_inner_broadcast", is_inner_broadcast, Flag(),
               "Whether neighbouring rows of data share a row of bias. Otherwise those repeat.");
  }
  absl::StatusOr<Expr> Lower(Expr data, Expr bias) const {
    ASSIGN_OR_RETURN(const int first, ResolveAxis("axis", axis, data));
    if (data.is_empty()) return data;
    const int64_t row = Product(SizesFrom(data, first));
    if (bias.is_empty() || bias.count() % row != 0 || data.count() % bias.count() != 0) {
      return BadShape("bias must hold rows of {} that repeat to fill data {}, got {}", row,
                      data.type(), bias.type());
    }
    const int64_t rows = bias.count() / row, repeats = data.count() / bias.count();
    const auto grouped = [&](Expr x, int64_t times) {
      return x.Reshape(is_inner_broadcast ? Dims{rows, times, row} : Dims{times, rows, row})
          .Widen();
    };
    const Expr sum = grouped(data, repeats) + grouped(bias, 1);
    return Softmax(sum, 2).Cast(data.dtype()).Reshape(data.shape());
  }
};

}  // namespace

std::vector<OpDef> ActivationOps() {
  const std::vector<DType> floats = FloatDTypes();
  return {
      DefineUnary("onnx.microsoft.Gelu", floats, "X * (1 + erf(X / sqrt(2))) / 2.", Gelu),
      DefineOp({"onnx.microsoft.BiasGelu",
                {Shaped("A", "*H"), Shaped("B", "H")},
                floats,
                "The exact GELU of A + B."},
               BiasGelu()),
      DefineOp({"onnx.microsoft.FastGelu",
                {Shaped("X", "*H"), Optional(Shaped("bias", "H"))},
                floats,
                "The GELU of X + bias, in its tanh form."},
               FastGelu()),
      DefineOp({"onnx.microsoft.QuickGelu",
                {"X"},
                floats,
                "X * sigmoid(alpha * X).",
                Family::kElementwise},
               QuickGelu()),
      DefineOp({.name = "onnx.microsoft.BiasSplitGelu",
                .inputs = {Shaped("X", "*6"), Shaped("bias", "6")},
                .dtypes = floats,
                .doc = "The first half of X + bias, times the exact GELU of the second, on the "
                       "last axis.",
                .domain = kSmall},
               BiasSplitGelu()),
      DefineOp({.name = "onnx.microsoft.BiasAdd",
                .inputs = {Shaped("X", "*H"), Shaped("bias", "H"), Shaped("skip", "*H")},
                .dtypes = floats,
                .doc = "X + bias + skip, with bias along the last axis.",
                .domain = kTerms},
               BiasAdd()),
      DefineOp({.name = "onnx.microsoft.BiasSoftmax",
                .inputs = {Shaped("data", "BNT"), Shaped("bias", "NT")},
                .dtypes = floats,
                .doc = "The softmax of data + bias, over all axes from axis on.",
                .domain = kSmall,
                .example = R"({"axis": 2})"},
               BiasSoftmax()),
  };
}

}  // namespace opserve::ops::microsoft
