#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/microsoft/attention.h"
#include "kernels/ops/microsoft/families.h"
#include "kernels/ops/onnx/quantized.h"

namespace opserve::ops::microsoft {
namespace {

using enum DType;
using onnx::Bytes;
using onnx::IntegerProduct;
using onnx::Scale;
using OptionalExpr = std::optional<Expr>;

struct MatMulIntegerToFloat {
  absl::StatusOr<Expr> Lower(Expr a, Expr b, Expr a_scale, Expr b_scale, OptionalExpr a_zero_point,
                             OptionalExpr b_zero_point, OptionalExpr bias) const {
    ASSIGN_OR_RETURN(const auto product, IntegerProduct::Of(a, a_zero_point, b, b_zero_point));
    // The optimiser that makes this op may swap the scales, so either may vary along any axis.
    for (auto [name, scale] : {std::pair("a_scale", &a_scale), std::pair("b_scale", &b_scale)}) {
      ASSIGN_OR_RETURN(*scale, product.PerElement(name, *scale));
    }
    Expr y = product.Dequantized(a_scale, b_scale);
    if (bias) {
      // The optimiser also folds in an Add whose constant is [1,N] or [1,1,N].
      ASSIGN_OR_RETURN(bias, product.PerElement("bias", *bias));
      y = y + bias->Widen();
    }
    return product.Finish(y.Cast(a_scale.dtype()));
  }
};

struct DynamicQuantizeMatMul {
  absl::StatusOr<Expr> Lower(Expr a, Expr b, Expr b_scale, OptionalExpr b_zero_point,
                             OptionalExpr bias) const {
    const auto [values, by] = QuantizeDynamically(a);
    return MatMulIntegerToFloat().Lower(values, b, by.scale, b_scale, by.zero_point, b_zero_point,
                                        bias);
  }
};

struct QGemm {
  double alpha = 1;
  bool transpose_a = false, transpose_b = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("alpha", alpha, Real(), "Scales the product and C.");
    v.Optional("transA", transpose_a, Flag(), "Whether to transpose A.");
    v.Optional("transB", transpose_b, Flag(), "Whether to transpose B.");
  }

  absl::StatusOr<Expr> Lower(Expr a, Expr a_scale, Expr a_zero_point, Expr b, Expr b_scale,
                             Expr b_zero_point, OptionalExpr c, OptionalExpr y_scale,
                             OptionalExpr y_zero_point) const {
    RETURN_IF_ERROR(CheckRank("A", a, 2));
    RETURN_IF_ERROR(CheckRank("B", b, 2));
    if (transpose_a) a = a.Transpose({1, 0});
    if (transpose_b) b = b.Transpose({1, 0});
    ASSIGN_OR_RETURN(const auto product, IntegerProduct::Of(a, a_zero_point, b, b_zero_point));
    ASSIGN_OR_RETURN(a_scale, product.PerRow("a_scale", a_scale));
    ASSIGN_OR_RETURN(b_scale, product.PerColumn("b_scale", b_scale));
    Expr sums = product.Sums();
    if (c) {
      RETURN_IF_ERROR(CheckBroadcastsTo("C", *c, sums.shape()));
      sums = sums + *c;
    }
    const Expr unit = alpha * a_scale * b_scale;
    if (!y_scale && !y_zero_point) return Dequantize(sums, {unit});
    if (!y_scale || !y_zero_point) {
      return Error(Reason::kInvalidRequest, "y_scale and y_zero_point must be given together");
    }
    ASSIGN_OR_RETURN(const Quantization y, onnx::PerTensor("y", {*y_scale, y_zero_point}));
    return Requantize(sums, unit / y.scale, y.zero_point, y_zero_point->dtype());
  }
};

struct QAttention {
  SelfAttention attention;

  void Attrs(AttrVisitor& v) { attention.Attrs(v); }

  absl::StatusOr<Exprs> Lower(Expr input, Expr weight, Expr bias, Expr input_scale,
                              Expr weight_scale, OptionalExpr mask_index,
                              OptionalExpr input_zero_point, OptionalExpr weight_zero_point,
                              OptionalExpr past) const {
    RETURN_IF_ERROR(CheckRank("input", input, 3));
    RETURN_IF_ERROR(CheckRank("weight", weight, 2));
    RETURN_IF_ERROR(onnx::CheckDTypeLike("past", past, "bias", bias));
    ASSIGN_OR_RETURN(const Quantization by,
                     onnx::PerTensor("input", {input_scale, input_zero_point}));
    ASSIGN_OR_RETURN(const Expr qkv,
                     MatMulIntegerToFloat().Lower(input, weight, by.scale, weight_scale,
                                                  by.zero_point, weight_zero_point, bias));
    return attention.Attend(qkv.Cast(bias.dtype()), mask_index, past);
  }
};

}  // namespace

std::vector<OpDef> QuantizedProductOps() {
  const std::vector<DType> floats = {kFloat16, kFloat32};
  return {
      DefineOp(
          {"onnx.microsoft.MatMulIntegerToFloat",
           {Shaped("A", "*MK"), Bytes("B", "KN"), Scale("a_scale", "", floats),
            Scale("b_scale", "N", floats), Optional(Shaped("a_zero_point", "")),
            Optional(Bytes("b_zero_point", "N")), Optional(Shaped(Exact("bias", floats), "N"))},
           ByteDTypes(),
           "onnx.MatMulInteger times both scales, plus the bias, in the dtype of a_scale."},
          MatMulIntegerToFloat()),
      DefineOp({.name = "onnx.microsoft.DynamicQuantizeMatMul",
                .inputs = {Shaped("A", "*MK"), Bytes("B", "KN"), Scale("b_scale", "N"),
                           Optional(Bytes("b_zero_point", "N")), Optional(Shaped("bias", "N"))},
                .dtypes = {kFloat32},
                .doc = "onnx.DynamicQuantizeLinear of A, then MatMulIntegerToFloat.",
                .domain = kSmall},
               DynamicQuantizeMatMul()),
      DefineOp({"onnx.microsoft.QGemm",
                {Shaped("A", "MK"), Scale("a_scale"), Shaped("a_zero_point", ""), Bytes("B", "KN"),
                 Scale("b_scale", "N"), Bytes("b_zero_point", "N"),
                 Optional(Shaped(Exact("C", {kInt32}), "N")), Optional(Scale("y_scale")),
                 Optional(Bytes("y_zero_point"))},
                ByteDTypes(),
                "onnx.MatMulInteger plus C, times alpha and both scales. It is quantised again, or "
                "with no y_scale and y_zero_point it is float32."},
               QGemm()),
      DefineOp(
          {.name = "onnx.microsoft.QAttention",
           .inputs = {Shaped("input", "BSK"), Bytes("weight", "K6"),
                      Shaped(Exact("bias", floats), "6"),
                      Within(Scale("input_scale", "", floats), kProbability),
                      Within(Scale("weight_scale", "", floats), {0.01, 0.05, Domain::Edges::kNone}),
                      Optional(Within(Shaped(Exact("mask_index", {kInt32}), "B"),
                                      {1, 2, Domain::Edges::kNone})),
                      Optional(Shaped("input_zero_point", "")),
                      Optional(Bytes("weight_zero_point")),
                      Optional(Shaped(Exact("past", floats), "2B1P2"))},
           .dtypes = ByteDTypes(),
           .doc = "Attention, with MatMulIntegerToFloat as its projection.",
           .outputs = {{"output"}, {"present", Arity::kOptional}},
           .example = R"({"num_heads": 1})"},
          QAttention()),
  };
}

}  // namespace opserve::ops::microsoft
