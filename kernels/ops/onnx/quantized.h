// What the quantised ops of both domains share. An error calls the scale of the operand NAME
// `NAME_scale`, and its zero point `NAME_zero_point`.
#pragma once

#include "kernels/ops/lib/quantize.h"
#include "kernels/ops/onnx/conv.h"
#include "kernels/ops/onnx/matmul.h"
#include "kernels/ops/schema.h"

namespace opserve::ops::onnx {

// For a schema's inputs, with their axes. force_fp16 never rounds a scale, which may be tiny.
InputSchema Scale(std::string_view name, std::string_view axes = "",
                  std::vector<DType> dtypes = {DType::kFloat32});
// int8 or uint8, whichever the op's data is.
InputSchema Bytes(std::string_view name, std::string_view axes = "");

// Whether an input, if it is there, has the dtype of another.
absl::Status CheckDTypeLike(std::string_view name, const std::optional<Expr>& input,
                            std::string_view other_name, Expr other);

// As scalars.
absl::StatusOr<Quantization> PerTensor(std::string_view name, Quantization by);

// The integer operands of a product as in NumPy, with zero points that fit them.
class IntegerProduct {
 public:
  static absl::StatusOr<IntegerProduct> Of(Expr a, std::optional<Expr> a_zero_point, Expr b,
                                           std::optional<Expr> b_zero_point);

  // One value, or one for each row of a or each column of b. The result broadcasts to Sums().
  absl::StatusOr<Expr> PerRow(std::string_view name, Expr values) const;
  absl::StatusOr<Expr> PerColumn(std::string_view name, Expr values) const;
  // Likewise, but they may vary along any axis of the result.
  absl::StatusOr<Expr> PerElement(std::string_view name, Expr values) const;

  // In these two, an operand that is a vector still has an axis of size 1 added.
  Expr Sums() const {
    return IntegerMatMul(matrices_.left, a_zero_point_, matrices_.right, b_zero_point_);
  }
  Expr Dequantized(Expr a_scale, Expr b_scale) const {
    return DequantizedMatMul({matrices_.left, {a_scale, a_zero_point_}},
                             {matrices_.right, {b_scale, b_zero_point_}});
  }

  // Removes those axes.
  Expr Finish(Expr y) const { return y.Reshape(matrices_.result_shape); }

 private:
  explicit IntegerProduct(Matrices matrices) : matrices_(std::move(matrices)) {}

  Matrices matrices_;
  std::optional<Expr> a_zero_point_, b_zero_point_;
};

struct ConvInteger : ConvAttrs {
  void Attrs(AttrVisitor& v);
  absl::StatusOr<Expr> Lower(Expr x, Expr w, std::optional<Expr> x_zero_point,
                             std::optional<Expr> w_zero_point) const;
};

struct QLinearConv {
  static std::vector<InputSchema> Inputs();

  void Attrs(AttrVisitor& v) { conv.Attrs(v); }
  absl::Status Check() const { return conv.Check(); }
  absl::StatusOr<Expr> Lower(Expr x, Expr x_scale, Expr x_zero_point, Expr w, Expr w_scale,
                             Expr w_zero_point, Expr y_scale, Expr y_zero_point,
                             std::optional<Expr> bias) const;

  ConvInteger conv;
};

}  // namespace opserve::ops::onnx
