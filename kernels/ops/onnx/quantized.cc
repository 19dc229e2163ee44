#include "kernels/ops/onnx/quantized.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/conv.h"
#include "kernels/ops/lib/operands.h"

namespace opserve::ops::onnx {
namespace {

using OptionalExpr = std::optional<Expr>;

absl::StatusOr<Expr> OneOrShaped(std::string_view name, Expr values, const Dims& shape) {
  if (values.count() == 1) return values.Reshape({});
  RETURN_IF_ERROR(CheckBroadcastsTo(name, values, shape));
  return values;
}

}  // namespace

InputSchema Scale(std::string_view name, std::string_view axes, std::vector<DType> dtypes) {
  return Within(Shaped(Exact(name, std::move(dtypes)), axes), kPositive);
}

InputSchema Bytes(std::string_view name, std::string_view axes) {
  return Shaped(Exact(name, ByteDTypes()), axes);
}

absl::Status CheckDTypeLike(std::string_view name, const OptionalExpr& input,
                            std::string_view other_name, Expr other) {
  if (!input || input->dtype() == other.dtype()) return absl::OkStatus();
  return Error(Reason::kDtypeMismatch, "{} must have the dtype of {}, {}, got {}", name, other_name,
               other.dtype(), input->dtype());
}

absl::StatusOr<Quantization> PerTensor(std::string_view name, Quantization by) {
  ASSIGN_OR_RETURN(by.scale, AsScalar(fmt::format("{}_scale", name), by.scale));
  if (by.zero_point) {
    ASSIGN_OR_RETURN(by.zero_point, AsScalar(fmt::format("{}_zero_point", name), *by.zero_point));
  }
  return by;
}

absl::StatusOr<IntegerProduct> IntegerProduct::Of(Expr a, OptionalExpr a_zero_point, Expr b,
                                                  OptionalExpr b_zero_point) {
  RETURN_IF_ERROR(CheckDTypeLike("b_zero_point", b_zero_point, "B", b));
  ASSIGN_OR_RETURN(const Matrices matrices, Matrices::Of(a, b));
  IntegerProduct product(matrices);
  if (a_zero_point) {
    ASSIGN_OR_RETURN(product.a_zero_point_, product.PerRow("a_zero_point", *a_zero_point));
  }
  if (b_zero_point) {
    ASSIGN_OR_RETURN(product.b_zero_point_, product.PerColumn("b_zero_point", *b_zero_point));
  }
  return product;
}

absl::StatusOr<Expr> IntegerProduct::PerRow(std::string_view name, Expr values) const {
  return OneOrShaped(name, values.rank() == 1 ? values.AlongAxis(0, 2) : values,
                     matrices_.left.type().WithDim(-1, 1).shape);
}

absl::StatusOr<Expr> IntegerProduct::PerColumn(std::string_view name, Expr values) const {
  return OneOrShaped(name, values, matrices_.right.type().WithDim(-2, 1).shape);
}

absl::StatusOr<Expr> IntegerProduct::PerElement(std::string_view name, Expr values) const {
  return OneOrShaped(name, values, matrices_.product_shape);
}

void ConvInteger::Attrs(AttrVisitor& v) {
  Visit(v);
  sliding.VisitAutoPad(v);
}

absl::StatusOr<Expr> ConvInteger::Lower(Expr x, Expr w, OptionalExpr x_zero_point,
                                        OptionalExpr w_zero_point) const {
  RETURN_IF_ERROR(CheckDTypeLike("w_zero_point", w_zero_point, "w", w));
  ASSIGN_OR_RETURN(const auto placed, Place(x, w, std::nullopt));
  if (x_zero_point) {
    ASSIGN_OR_RETURN(x_zero_point, AsScalar("x_zero_point", *x_zero_point));
  }
  if (w_zero_point) {
    ASSIGN_OR_RETURN(w_zero_point, OneOrShaped("w_zero_point", *w_zero_point, {w.dim(0)}));
  }
  if (!IsPlainZero(x_zero_point)) {
    TensorType padded = x.type();
    for (int axis = 0; axis < placed.window.rank(); ++axis) {
      padded.shape[2 + axis] += placed.window.pad_before[axis] + placed.window.pad_after[axis];
    }
    RETURN_IF_ERROR(CheckSizeFits(padded));
  }
  return IntegerConv(x, x_zero_point, w, w_zero_point, placed.window, group);
}

std::vector<InputSchema> QLinearConv::Inputs() {
  return {Shaped("x", "NCHW"),
          Scale("x_scale"),
          Shaped("x_zero_point", ""),
          Bytes("w", "OC22"),
          Scale("w_scale", "O"),
          Bytes("w_zero_point", "O"),
          Scale("y_scale"),
          Bytes("y_zero_point"),
          Optional(Shaped(Exact("B", {DType::kInt32}), "O"))};
}

absl::StatusOr<Expr> QLinearConv::Lower(Expr x, Expr x_scale, Expr x_zero_point, Expr w,
                                        Expr w_scale, Expr w_zero_point, Expr y_scale,
                                        Expr y_zero_point, OptionalExpr bias) const {
  ASSIGN_OR_RETURN(Expr sums, conv.Lower(x, w, x_zero_point, w_zero_point));
  RETURN_IF_ERROR(CheckBias("B", bias, w.dim(0)));
  ASSIGN_OR_RETURN(x_scale, AsScalar("x_scale", x_scale));
  ASSIGN_OR_RETURN(w_scale, OneOrShaped("w_scale", w_scale, {w.dim(0)}));
  ASSIGN_OR_RETURN(const Quantization y, PerTensor("y", {y_scale, y_zero_point}));
  if (bias) sums = sums + bias->AlongAxis(1, x.rank());
  return Requantize(sums, (x_scale * w_scale / y.scale).AlongAxis(1, x.rank()), y.zero_point,
                    y_zero_point.dtype());
}

}  // namespace opserve::ops::onnx
