#include "kernels/ops/onnx/matmul.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {

absl::StatusOr<Dims> ProductShape(const TensorType& a, const TensorType& b) {
  if (a.dim(-1) != b.dim(-2)) {
    return BadShape("the inner sizes of the shapes differ: {} in A, and {} in B", a.dim(-1),
                    b.dim(-2));
  }
  std::optional<Dims> shape = BroadcastShapes(a.WithDim(-1, 1).shape, b.WithDim(-2, 1).shape);
  if (!shape) return BadShape("the leading axes of A and B do not broadcast: {} and {}", a, b);
  RETURN_IF_ERROR(CheckSizeFits({a.dtype, *shape}));
  return *std::move(shape);
}

absl::StatusOr<Expr> MatMul::Lower(Expr a, Expr b) const {
  RETURN_IF_ERROR(CheckRank("A", a, 1, kMaxRank));
  RETURN_IF_ERROR(CheckRank("B", b, 1, kMaxRank));
  const Expr left = a.rank() == 1 ? a.AlongAxis(1, 2) : a;
  const Expr right = b.rank() == 1 ? b.AlongAxis(0, 2) : b;
  ASSIGN_OR_RETURN(Dims shape, ProductShape(left.type(), right.type()));
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return ops::MatMul(left, right).Reshape(std::move(shape));
}

void Gemm::Attrs(AttrVisitor& v) {
  v.Optional("alpha", alpha, Real(), "Scales the product.");
  v.Optional("beta", beta, Real(), "Scales C.");
  v.Optional("transA", transpose_a, Flag(), "Whether to transpose A.");
  v.Optional("transB", transpose_b, Flag(), "Whether to transpose B.");
}

absl::StatusOr<Expr> Gemm::Lower(Expr a, Expr b, std::optional<Expr> c) const {
  RETURN_IF_ERROR(CheckRank("A", a, 2));
  RETURN_IF_ERROR(CheckRank("B", b, 2));
  if (transpose_a) a = a.Transpose({1, 0});
  if (transpose_b) b = b.Transpose({1, 0});
  ASSIGN_OR_RETURN(const Dims shape, ProductShape(a.type(), b.type()));
  if (c) RETURN_IF_ERROR(CheckBroadcastsTo("C", *c, shape));
  if (beta == 0) c.reset();

  const DType dtype = a.dtype();
  const bool scales = alpha != 1 || (c && beta != 1);
  if (!scales && !c) return ops::MatMul(a, b);
  // As the product's own bias, a row is added before 16-bit floats round.
  if (!scales && IsFloat(dtype) && a.dim(1) > 0 &&
      BroadcastShapes(c->shape(), {1, 1}) == Dims{1, shape[1]}) {
    return Emit(prim::MatMul{{.bias = true}}, {a, b, c->Flat()}, {dtype, shape});
  }
  const DType wide = scales && IsInteger(dtype) ? DType::kFloat64 : AccumulatorOf(dtype);
  const auto scaled = [&](Expr x, double factor) {
    return factor == 1 ? x.Cast(wide) : x.Cast(wide) * factor;
  };
  const Expr product = scaled(ops::MatMul(a.Widen(), b.Widen()), alpha);
  return (c ? product + scaled(*c, beta) : product).Cast(dtype);
}

std::vector<OpDef> MatMulOps() {
  std::vector<DType> dtypes = FloatDTypes();
  dtypes.insert(dtypes.begin(), {DType::kInt32, DType::kInt64, DType::kUint32, DType::kUint64});
  return {
      DefineOp({"onnx.MatMul",
                {"A", "B"},
                dtypes,
                "The matrix product, as in NumPy.",
                Family::kMatMul,
                kTerms},
               MatMul()),
      DefineOp({"onnx.Gemm",
                {"A", "B", Optional("C")},
                dtypes,
                "alpha * A B + beta * C. Integers are scaled in float64, and truncated.",
                Family::kMatMul,
                kTerms},
               Gemm()),
  };
}

}  // namespace opserve::ops::onnx
