#include "kernels/ops/onnx/matmul.h"

#include "kernels/ir/composites.h"
#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/einsum.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/shape.h"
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

absl::StatusOr<Matrices> Matrices::Of(Expr a, Expr b) {
  RETURN_IF_ERROR(CheckRank("A", a, 1, kMaxRank));
  RETURN_IF_ERROR(CheckRank("B", b, 1, kMaxRank));
  const Expr left = a.rank() == 1 ? a.AlongAxis(1, 2) : a;
  const Expr right = b.rank() == 1 ? b.AlongAxis(0, 2) : b;
  ASSIGN_OR_RETURN(const Dims whole, ProductShape(left.type(), right.type()));
  Dims shape = whole;
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return Matrices{left, right, whole, std::move(shape)};
}

absl::StatusOr<Expr> MatMul::Lower(Expr a, Expr b) const {
  ASSIGN_OR_RETURN(const Matrices matrices, Matrices::Of(a, b));
  return ops::MatMul(matrices.left, matrices.right).Reshape(matrices.result_shape);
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

namespace {

struct Einsum {
  std::string equation;

  void Attrs(AttrVisitor& v) {
    v.Required("equation", equation, Equation(), "The labels of the axes, as in NumPy.");
  }
  absl::StatusOr<Expr> Lower(std::span<const Expr> inputs) const {
    const DType dtype = inputs[0].dtype();
    const bool is_narrow = IsInteger(dtype) && ByteSize(dtype) < 4;  // MatMul takes none of those.
    Exprs operands;
    for (const Expr input : inputs)
      operands.push_back(input.Cast(is_narrow ? DType::kInt32 : dtype));
    ASSIGN_OR_RETURN(const Expr result, ops::Einsum(equation, operands));
    return result.Cast(dtype);
  }
};

// Gaussian elimination with partial pivoting, on all matrices at once.
struct Det {
  // Each column adds nodes.
  static constexpr int64_t kMaxSize = 512;

  static Expr ByElimination(Expr x) {
    const int64_t count = x.dim(0);
    Expr rest = x;
    // A partial product may pass the range of the result's dtype.
    Expr product = Full(x.builder(), {DType::kFloat64, {count, 1, 1}}, 1);
    for (int64_t size = x.dim(-1); size > 0; --size) {
      const Expr best =
          ArgExtreme(prim::Reduction::kMax, rest.Slice(2, 0, 1).Apply(Opcode::kAbs), 1,
                     /*prefers_last=*/false);
      const Expr row = Coordinate(rest, 1);
      const Expr swapped =
          Where(row, row * Not(Equal(row, best)), best) + Coordinate(rest, 0) * size;
      rest = rest.Reshape({count * size, size}).Gather(swapped.Squeeze({2}), 0);
      const Expr top = rest.Slice(1, 0, 1), below = rest.Slice(1, 1, size - 1);
      const Expr pivot = top.Slice(2, 0, 1);
      product = product * Where(best, -pivot, pivot).Cast(DType::kFloat64);
      const Expr factors = below.Slice(2, 0, 1) / WhereElse(pivot, pivot, 1);
      rest = below.Slice(2, 1, size - 1) - factors * top.Slice(2, 1, size - 1);
    }
    return product.Cast(x.dtype()).Reshape({count});
  }

  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("X", x, 2, kMaxRank));
    if (x.dim(-1) != x.dim(-2))
      return BadShape("the matrices of X must be square, got {}", x.type());
    if (x.dim(-1) > kMaxSize) {
      return Error(Reason::kLimitExceeded,
                   "the matrices of X have {} rows, and the fixed limit is {}", x.dim(-1),
                   kMaxSize);
    }
    const Dims batch = SizesBefore(x, x.rank() - 2);
    const int64_t count = Product(batch);
    const Expr matrices = x.Widen().Reshape({count, x.dim(-1), x.dim(-1)});
    return Composed(composites::kDeterminant, {}, {matrices}, {matrices.dtype(), {count}},
                    [](const Exprs& inputs) { return ByElimination(inputs[0]); })
        .Cast(x.dtype())
        .Reshape(batch);
  }
};

}  // namespace

std::vector<OpDef> MatMulOps() {
  std::vector<DType> dtypes = FloatDTypes();
  dtypes.insert(dtypes.begin(), {DType::kInt32, DType::kInt64, DType::kUint32, DType::kUint64});
  return {
      DefineOp({"onnx.MatMul",
                {"A", "B"},
                WithComplex(dtypes),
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
      DefineOp({.name = "onnx.Einsum",
                .inputs = {Shaped(OneOrMore("Inputs"), "NN")},
                .dtypes = NumberDTypes(),
                .doc = "Einstein summation. The operands are multiplied from left to right.",
                .domain = kSmall,
                .example = R"({"equation": "ij,jk->ik"})"},
               Einsum()),
      DefineOp({.name = "onnx.Det",
                .inputs = {Shaped("X", "*NN")},
                .dtypes = FloatDTypes(),
                .doc = "The determinant of each matrix, of up to 512 rows.",
                .domain = kSmall},
               Det()),
  };
}

}  // namespace opserve::ops::onnx
