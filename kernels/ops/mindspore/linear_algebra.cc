// Factorisations, solves and determinants, of the matrices on the last two axes.
#include "kernels/ops/lib/linear_algebra.h"

#include <algorithm>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/complex.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"

namespace opserve::ops::mindspore {
namespace {

absl::Status CheckMatrices(std::string_view name, Expr x) {
  RETURN_IF_ERROR(CheckRank(name, x, 2, kMaxRank));
  if (x.dim(-1) > 0 && x.dim(-2) > 0) return absl::OkStatus();
  return BadShape("the matrices of {} must have rows and columns, got {}", name, x.type());
}

absl::Status CheckSquare(std::string_view name, Expr x) {
  RETURN_IF_ERROR(CheckMatrices(name, x));
  if (x.dim(-1) == x.dim(-2)) return absl::OkStatus();
  return BadShape("the matrices of {} must be square, got {}", name, x.type());
}

// Whether `b` has a matrix of as many rows for each of `a`.
absl::Status CheckRightSides(std::string_view name, Expr b, Expr a) {
  RETURN_IF_ERROR(CheckRank(name, b, a.rank()));
  return CheckShape(name, b, a.type().WithDim(-1, b.dim(-1)).shape,
                    "a row for each of the other input's");
}

void VisitUpper(AttrVisitor& v, bool& upper) {
  v.Optional("upper", upper, Boolean(),
             "Whether the factor is the upper triangle, and not the lower.");
}

void VisitAdjoint(AttrVisitor& v, bool& adjoint) {
  v.Optional("adjoint", adjoint, Boolean(), "Whether to take each matrix's conjugate transpose.");
}

struct MatrixSolve {
  bool adjoint = false;

  void Attrs(AttrVisitor& v) { VisitAdjoint(v, adjoint); }
  absl::StatusOr<Expr> Lower(Expr matrix, Expr rhs) const {
    RETURN_IF_ERROR(CheckSquare("matrix", matrix));
    RETURN_IF_ERROR(CheckRightSides("rhs", rhs, matrix));
    return Lu::Of(adjoint ? Adjoint(matrix) : matrix).Solve(rhs).Cast(rhs.dtype());
  }
};

struct MatrixInverse : MatrixSolve {
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckSquare("x", x));
    return MatrixSolve::Lower(x, IdentityLike(x));
  }
};

struct MatrixTriangularSolve {
  bool lower = true, adjoint = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("lower", lower, Boolean(), "Whether the lower triangle is read, and not the upper.");
    VisitAdjoint(v, adjoint);
  }
  absl::StatusOr<Expr> Lower(Expr matrix, Expr rhs) const {
    RETURN_IF_ERROR(CheckSquare("matrix", matrix));
    RETURN_IF_ERROR(CheckRank("rhs", rhs, 2, kMaxRank));
    const std::optional<Dims> whole =
        BroadcastShapes(matrix.type().WithDim(-1, 1).shape, rhs.shape());
    if (!whole || rhs.dim(-2) != matrix.dim(-2)) {
      return BadShape("rhs {} needs the rows of matrix {}, and leading axes that broadcast",
                      rhs.type(), matrix.type());
    }
    RETURN_IF_ERROR(CheckSizeFits(
        TensorType{rhs.dtype(), *whole}.WithDim(-1, std::max(rhs.dim(-1), rhs.dim(-2)))));
    return SolveTriangular(adjoint ? Adjoint(matrix) : matrix, rhs,
                           {.is_lower = lower != adjoint, .fails_if_singular = true})
        .Cast(rhs.dtype());
  }
};

struct Determinant {
  bool is_logarithm;

  absl::StatusOr<Exprs> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckSquare("x", x));
    const Lu lu = Lu::Of(x);
    const Expr pivots = DiagonalOf(lu.packed);
    const Dims last = {pivots.rank() - 1};
    const auto signed_product = [&](Expr factors) {
      return factors.Reduce(prim::Reduction::kProd, last).Squeeze(last) *
             lu.sign.Cast(factors.dtype());
    };
    const Expr logarithms = Magnitude(pivots).Apply(Opcode::kLog);
    const Expr sign = signed_product(Sign(pivots)), size = Sum(logarithms, last).Squeeze(last);
    if (is_logarithm) return Exprs{sign.Cast(x.dtype()), size.Cast(x.dtype())};
    // The product is more exact, but its parts could leave the range of a double.
    const Expr is_tame = Less(Sum(logarithms.Apply(Opcode::kAbs), last), 700);
    const Expr product = signed_product(WhereElse(is_tame, pivots, 1));
    return Exprs{
        Where(is_tame.Squeeze(last), product, sign * size.Apply(Opcode::kExp).Cast(sign.dtype()))
            .Cast(x.dtype())};
  }
};

struct LuFactors {
  DType output_idx_type = DType::kInt32;

  void Attrs(AttrVisitor& v) {
    v.Optional("output_idx_type", output_idx_type, DTypeAmong{IndexDTypes()}, "The dtype of p.");
  }
  absl::StatusOr<Exprs> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckSquare("x", x));
    const Lu lu = Lu::Of(x);
    return Exprs{lu.packed.Cast(x.dtype()), lu.rows.Cast(output_idx_type)};
  }
};

struct LuUnpackGrad {
  bool has_lower = true, has_upper = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("L_grad_flag", has_lower, Boolean(), "Whether L has a gradient, rather than zeros.");
    v.Optional("U_grad_flag", has_upper, Boolean(), "Whether U has a gradient, rather than zeros.");
  }
  absl::StatusOr<Exprs> Lower(Expr of_lower, Expr of_upper, Expr packed) const {
    RETURN_IF_ERROR(CheckRank("LU_data", packed, 2, kMaxRank));
    const int64_t count = std::min(packed.dim(-2), packed.dim(-1));
    RETURN_IF_ERROR(
        CheckShape("L_grad", of_lower, packed.type().WithDim(-1, count).shape, "that of L"));
    RETURN_IF_ERROR(
        CheckShape("U_grad", of_upper, packed.type().WithDim(-2, count).shape, "that of U"));
    const auto placed = [&](bool is_wanted, Expr part) {
      Dims after(packed.rank());
      for (int axis = 0; axis < packed.rank(); ++axis)
        after[axis] = packed.dim(axis) - part.dim(axis);
      return is_wanted ? part.Pad(Dims(packed.rank()), after)
                       : Full(packed.builder(), packed.type(), 0);
    };
    return Exprs{placed(has_lower, LowerTriangle(of_lower, /*strict=*/true)),
                 placed(has_upper, UpperTriangle(of_upper))};
  }
};

struct CholeskyFactor {
  bool upper = false;

  void Attrs(AttrVisitor& v) { VisitUpper(v, upper); }
  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckSquare("x", x));
    return (upper ? Transposed(Cholesky(Transposed(x))) : Cholesky(x)).Cast(x.dtype());
  }
};

struct CholeskySolve {
  bool upper = false;

  void Attrs(AttrVisitor& v) { VisitUpper(v, upper); }
  absl::StatusOr<Expr> Lower(Expr rhs, Expr factor) const {
    RETURN_IF_ERROR(CheckSquare("factor", factor));
    RETURN_IF_ERROR(CheckRightSides("rhs", rhs, factor));
    const Expr lower = upper ? Transposed(factor) : factor;
    const Expr halfway = SolveTriangular(lower, rhs, {.is_lower = true, .fails_if_singular = true});
    return SolveTriangular(Transposed(lower), halfway, {.is_lower = false}).Cast(rhs.dtype());
  }
};

struct CholeskyInverse : CholeskySolve {
  absl::StatusOr<Expr> Lower(Expr factor) const {
    RETURN_IF_ERROR(CheckSquare("factor", factor));
    return CholeskySolve::Lower(IdentityLike(factor), factor);
  }
};

struct Geqrf {
  absl::StatusOr<Exprs> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckMatrices("x", x));
    const auto [packed, tau] = Reflections::OfQr(x);
    return Exprs{packed.Cast(x.dtype()), tau.Cast(x.dtype())};
  }
};

void VisitFullMatrices(AttrVisitor& v, bool& full_matrices) {
  v.Optional("full_matrices", full_matrices, Boolean(),
             "Whether the orthogonal factors are square.");
}

struct Qr {
  bool full_matrices = false;

  void Attrs(AttrVisitor& v) { VisitFullMatrices(v, full_matrices); }
  absl::StatusOr<Exprs> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckMatrices("x", x));
    const int64_t count = full_matrices ? x.dim(-2) : std::min(x.dim(-2), x.dim(-1));
    RETURN_IF_ERROR(ValidateType(x.type().WithDim(-1, count)));
    const Reflections q = Reflections::OfQr(x);
    return Exprs{
        q.Times(IdentityLike(Full(x.builder(), x.type().WithDim(-1, count), 0))).Cast(x.dtype()),
        UpperTriangle(q.packed.Slice(x.rank() - 2, 0, count)).Cast(x.dtype())};
  }
};

absl::StatusOr<Reflections> CheckedReflections(Expr x, Expr tau) {
  RETURN_IF_ERROR(CheckMatrices("x", x));
  RETURN_IF_ERROR(CheckRank("tau", tau, x.rank() - 1));
  const int64_t count = std::min({tau.dim(-1), x.dim(-2), x.dim(-1)});
  RETURN_IF_ERROR(CheckShape("tau", tau, Joined({SizesBefore(x, x.rank() - 2), {count}}),
                             "at most one for each row and column of x"));
  return Reflections{x, tau};
}

struct Orgqr {
  absl::StatusOr<Expr> Lower(Expr x, Expr tau) const {
    ASSIGN_OR_RETURN(const Reflections q, CheckedReflections(x, tau));
    if (x.dim(-2) < x.dim(-1))
      return BadShape("x must have no more columns than rows, got {}", x.type());
    return q.Times(IdentityLike(x)).Cast(x.dtype());
  }
};

struct Ormqr {
  bool left = true, transpose = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("left", left, Boolean(), "Whether Q comes first in the product.");
    v.Optional("transpose", transpose, Boolean(), "Whether to take Q's conjugate transpose.");
  }
  absl::StatusOr<Expr> Lower(Expr x, Expr tau, Expr other) const {
    ASSIGN_OR_RETURN(const Reflections q, CheckedReflections(x, tau));
    RETURN_IF_ERROR(CheckRank("other", other, x.rank()));
    const Expr columns = left ? other : Adjoint(other);
    RETURN_IF_ERROR(CheckRightSides(left ? "other" : "the transpose of other", columns, x));
    const Expr product = q.Times(columns, transpose == left);
    return (left ? product : Adjoint(product)).Cast(x.dtype());
  }
};

struct SingularValues {
  bool full_matrices = false, compute_uv = true;

  void Attrs(AttrVisitor& v) {
    VisitFullMatrices(v, full_matrices);
    v.Optional("compute_uv", compute_uv, Boolean(), "If not, u and v are each [0].");
  }
  absl::StatusOr<Exprs> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckMatrices("x", x));
    Exprs factors = Svd(x, compute_uv, full_matrices);
    for (Expr& factor : factors) factor = factor.Cast(x.dtype());
    factors.resize(3, Full(x.builder(), {x.dtype(), {1}}, 0));
    return factors;
  }
};

}  // namespace

std::vector<OpDef> LinearAlgebraOps() {
  const std::vector<DType> floats = FloatDTypes(), inexact = WithComplex(floats);
  const InputSchema x = Shaped("x", "BMN"), square = Shaped("x", "BNN"),
                    matrix = Shaped("matrix", "BNN"), factor = Shaped("factor", "BNN"),
                    rhs = Shaped("rhs", "BNK"), tau = Shaped("tau", "B2");
  const auto schema = [](std::string_view name, std::vector<InputSchema> inputs,
                         std::vector<DType> dtypes, std::string_view doc,
                         std::vector<OutputSchema> outputs = {}) {
    return OpSchema{name,   std::move(inputs), std::move(dtypes), doc, Family::kOther,
                    kSmall, std::move(outputs)};
  };
  const auto may_fail = [](OpSchema op) {
    op.fails_on_data = true;
    return op;
  };
  return {
      DefineOp(
          may_fail(schema("MatrixSolve", {matrix, rhs}, inexact,
                          "The x for which matrix times x is rhs. A singular matrix is an error.")),
          MatrixSolve()),
      DefineOp(may_fail(schema("MatrixInverse", {square}, inexact,
                               "The inverse of each matrix. A singular one is an error.")),
               MatrixInverse()),
      DefineOp(may_fail(schema(
                   "MatrixTriangularSolve", {matrix, rhs}, inexact,
                   "As MatrixSolve, for one triangle of matrix. The leading axes broadcast.")),
               MatrixTriangularSolve()),
      DefineOp(schema("MatrixDeterminant", {square}, inexact, "The determinant of each matrix."),
               Determinant{.is_logarithm = false}),
      DefineOp(schema("LogMatrixDeterminant", {square}, inexact,
                      "The sign of each determinant, and the logarithm of its absolute value.",
                      {{"sign"}, {"y"}}),
               Determinant{.is_logarithm = true}),
      DefineOp(schema("Lu", {square}, inexact,
                      "The L and U whose product is the rows p of x, in one matrix without L's "
                      "diagonal of ones.",
                      {{"lu"}, {"p"}}),
               LuFactors()),
      DefineOp(
          schema("LuUnpackGrad",
                 {Shaped("L_grad", "BNN"), Shaped("U_grad", "BNN"), Shaped("LU_data", "BNN")},
                 {DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64, DType::kUint8,
                  DType::kFloat16, DType::kFloat32, DType::kFloat64},
                 "The gradients of L and of U, each at its place in the matrix that holds both.",
                 {{"L_data_grad"}, {"U_data_grad"}}),
          LuUnpackGrad()),
      DefineOp(may_fail(schema("Cholesky", {square}, floats,
                               "The triangular L for which x is L times its transpose. It reads "
                               "only that triangle of x, which must be positive definite.")),
               CholeskyFactor()),
      DefineOp(may_fail(schema("CholeskySolve", {rhs, factor}, floats,
                               "As MatrixSolve, from the matrix's Cholesky factor.")),
               CholeskySolve()),
      DefineOp(may_fail(schema("CholeskyInverse", {factor}, floats,
                               "The inverse of a matrix, from its Cholesky factor.")),
               CholeskyInverse()),
      DefineOp(
          schema(
              "Qr", {x}, inexact,
              "An orthogonal q and an upper triangular r whose product is x. It has no gradient.",
              {{"q"}, {"r"}}),
          Qr()),
      DefineOp(schema("Geqrf", {x}, inexact,
                      "As Qr, in LAPACK's form: r above the vectors of q's Householder "
                      "reflections, and their scales. It has no gradient.",
                      {{"y"}, {"tau"}}),
               Geqrf()),
      DefineOp(schema("Orgqr", {Shaped("x", "B43"), tau}, inexact,
                      "The first columns of the Q that Geqrf's results stand for."),
               Orgqr()),
      DefineOp(schema("Ormqr", {Shaped("x", "B43"), tau, Shaped("other", "B44")}, inexact,
                      "The product of other and the Q that Geqrf's results stand for."),
               Ormqr()),
      DefineOp(schema("Svd", {x}, floats,
                      "The singular values s, descending, and the u and v for which x is u diag(s) "
                      "times the transpose of v.",
                      {{"s"}, {"u"}, {"v"}}),
               SingularValues()),
  };
}

}  // namespace opserve::ops::mindspore
