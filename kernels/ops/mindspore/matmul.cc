#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/einsum.h"
#include "kernels/ops/mindspore/families.h"

namespace opserve::ops::mindspore {
namespace {

struct MatMul {
  static constexpr bool kTakesDynamicSizes = true;

  int highest_rank;
  bool transpose_a = false, transpose_b = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("transpose_a", transpose_a, Boolean(), "Whether to swap the last two axes of x.");
    v.Optional("transpose_b", transpose_b, Boolean(), "Whether to swap the last two axes of y.");
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr y) const {
    RETURN_IF_ERROR(CheckRank("x", x, 2, highest_rank));
    RETURN_IF_ERROR(CheckRank("y", y, 2, highest_rank));
    const Expr a = transpose_a ? x.MoveAxis(x.rank() - 1, x.rank() - 2) : x;
    const Expr b = transpose_b ? y.MoveAxis(y.rank() - 1, y.rank() - 2) : y;
    if (!MayEqual(a.dim(-1), b.dim(-2))) {
      return BadShape("the inner sizes of the shapes differ: {} in x {}, and {} in y {}", a.dim(-1),
                      x.type(), b.dim(-2), y.type());
    }
    if (!BroadcastShapes(a.type().WithDim(-1, 1).shape, b.type().WithDim(-2, 1).shape)) {
      return BadShape("the leading axes of x and y do not broadcast: {} and {}", x.type(),
                      y.type());
    }
    const DType dtype = x.dtype() == DType::kInt8 ? DType::kInt32 : x.dtype();
    return ops::MatMul(a.Cast(dtype), b.Cast(dtype));
  }
};

struct Dense {
  absl::StatusOr<Expr> Lower(Expr x, Expr w, std::optional<Expr> b) const {
    RETURN_IF_ERROR(CheckRank("w", w, 1, 2));
    RETURN_IF_ERROR(CheckRank("x", x, 1, w.rank() == 1 ? 1 : kMaxRank));
    if (x.dim(-1) != w.dim(-1)) {
      return BadShape("the last sizes of x and w differ: {} and {}", x.type(), w.type());
    }
    const int64_t inner = w.dim(-1), columns = w.rank() == 1 ? 1 : w.dim(0);
    if (b && (b->rank() > 1 || b->count() != 1)) {
      RETURN_IF_ERROR(CheckShape("b", *b, {columns}, "the rows of w"));
    }
    Dims shape = x.shape();
    shape.pop_back();
    const int64_t rows = Product(shape);
    if (w.rank() == 2) shape.push_back(columns);
    RETURN_IF_ERROR(CheckSizeFits({x.dtype(), shape}));
    // Narrow integers wrap to the same bits from int32.
    const DType dtype = IsInteger(x.dtype()) && ByteSize(x.dtype()) < 4 ? DType::kInt32 : x.dtype();
    const Expr weights = w.Cast(dtype).Reshape({columns, inner}).Transpose({1, 0});
    const Expr product = ops::MatMul(x.Cast(dtype).Reshape({rows, inner}), weights).Cast(x.dtype());
    return (b ? product + *b : product).Reshape(std::move(shape));
  }
};

struct Ger {
  absl::StatusOr<Expr> Lower(Expr x1, Expr x2) const {
    RETURN_IF_ERROR(CheckRank("x1", x1, 1));
    RETURN_IF_ERROR(CheckRank("x2", x2, 1));
    return x1.AlongAxis(0, 2) * x2;
  }
};

struct Cross {
  std::optional<int64_t> dim;

  void Attrs(AttrVisitor& v) {
    v.Optional("dim", dim, Integer(), "The axis of the vectors. By default the first of size 3.");
  }
  absl::StatusOr<Expr> Lower(Expr x1, Expr x2) const {
    const Dims shape = x1.shape();
    RETURN_IF_ERROR(CheckShape("x2", x2, shape, "that of x1"));
    const int64_t first = std::ranges::find(shape, 3) - shape.begin();
    if (first == x1.rank()) return BadShape("x1 must have an axis of size 3, got {}", x1.type());
    ASSIGN_OR_RETURN(const int axis, ResolveAxis("dim", dim.value_or(first), x1));
    if (shape[axis] != 3)
      return BadAttribute("dim", "must name an axis of size 3 in {}", x1.type());
    const Exprs a = Split(x1.Widen(), axis, {1, 1, 1}), b = Split(x2.Widen(), axis, {1, 1, 1});
    const auto area = [&](int i, int j) { return (a[i] * b[j] - a[j] * b[i]).Cast(x1.dtype()); };
    return Concat(Exprs{area(1, 2), area(2, 0), area(0, 1)}, axis);
  }
};

struct Einsum {
  std::string equation;

  void Attrs(AttrVisitor& v) {
    v.Required("equation", equation, Equation(), "The labels of the axes, as in NumPy.");
  }
  absl::StatusOr<Expr> Lower(std::span<const Expr> x) const { return ops::Einsum(equation, x); }
};

}  // namespace

std::vector<OpDef> MatMulOps() {
  std::vector<DType> dtypes = WithComplex(FloatDTypes());
  dtypes.insert(dtypes.begin(), {DType::kInt32, DType::kInt64});
  std::vector<DType> with_int8 = dtypes;
  with_int8.insert(with_int8.begin(), DType::kInt8);
  return {
      DefineOp(
          {"MatMul", {"x", "y"}, dtypes, "The product of two matrices.", Family::kMatMul, kTerms},
          MatMul{2}),
      DefineOp({"BatchMatMul",
                {"x", "y"},
                with_int8,
                "Products of the matrices on the last two axes. The other axes broadcast, and int8 "
                "gives int32.",
                Family::kMatMul,
                kTerms},
               MatMul{kMaxRank}),
      DefineOp({"Dense",
                {Shaped("x", "NK"), Shaped("w", "MK"), Shaped(Optional("b"), "M")},
                WithComplex(NumberDTypes()),
                "x times the transpose of w, plus b. Two vectors give a scalar.",
                Family::kOther,
                kSmall},
               Dense()),
      DefineOp({"Ger",
                {Shaped("x1", "N"), Shaped("x2", "M")},
                WithComplex(NumberDTypes()),
                "The outer product of two vectors."},
               Ger()),
      DefineOp({"Cross",
                {Shaped("x1", "N3"), Shaped("x2", "N3")},
                WithComplex(NumberDTypes()),
                "Cross products of vectors of three elements.",
                Family::kOther,
                kSmall},
               Cross()),
      DefineOp({.name = "Einsum",
                .inputs = {Shaped(OneOrMore("x"), "NN")},
                .dtypes = dtypes,
                .doc = "Einstein summation. The operands are multiplied from left to right.",
                .domain = kSmall,
                .example = R"({"equation": "ij,jk->ik"})"},
               Einsum()),
  };
}

}  // namespace opserve::ops::mindspore
