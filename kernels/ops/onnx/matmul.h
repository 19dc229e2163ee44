// ONNX's matrix products, for the ops that build on them.
#pragma once

#include <optional>

#include "kernels/ops/attributes.h"
#include "kernels/ops/lib/expr.h"

namespace opserve::ops::onnx {

// The shape of the product of two stacks of matrices.
absl::StatusOr<Dims> ProductShape(const TensorType& a, const TensorType& b);

// The operands of a product as in NumPy, where a vector gains an axis of size 1.
struct Matrices {
  static absl::StatusOr<Matrices> Of(Expr a, Expr b);

  Expr left, right;
  Dims product_shape;
  Dims result_shape;  // Without those axes.
};

struct MatMul {
  absl::StatusOr<Expr> Lower(Expr a, Expr b) const;
};

struct Gemm {
  double alpha = 1, beta = 1;
  bool transpose_a = false, transpose_b = false;

  void Attrs(AttrVisitor& v);
  absl::StatusOr<Expr> Lower(Expr a, Expr b, std::optional<Expr> c) const;
};

}  // namespace opserve::ops::onnx
