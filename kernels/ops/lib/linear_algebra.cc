#include "kernels/ops/lib/linear_algebra.h"

#include "kernels/ops/lib/complex.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/gradient_rules.h"
#include "kernels/ops/lib/shape.h"

namespace opserve::ops {
namespace {

using enum prim::LinearAlgebra::Routine;

Expr Widest(Expr x) { return x.Cast(IsComplex(x.dtype()) ? DType::kComplex128 : DType::kFloat64); }

Dims BatchOf(Expr x) { return SizesBefore(x, x.rank() - 2); }

// For each matrix of x, a tensor with these sizes.
TensorType ForEachMatrix(Expr x, DType dtype, const Dims& sizes) {
  return {dtype, Joined({BatchOf(x), sizes})};
}

Exprs Factors(prim::LinearAlgebra::Routine routine, Expr x, Types types) {
  Exprs results;
  for (const Value value :
       x.builder().AddMany(prim::LinearAlgebra{routine}, {x.value()}, std::move(types))) {
    results.push_back(x.Wrap(value));
  }
  return results;
}

Expr AsRow(Expr vectors) { return Unsqueeze(vectors, vectors.rank() - 1); }
Expr AsColumn(Expr vectors) { return Unsqueeze(vectors, vectors.rank()); }

// For each matrix, the numbers that its `rows` have among those of all matrices.
Expr RowsOfStack(Expr rows) {
  const int64_t size = rows.dim(-1);
  const Expr starts = Arange(rows.builder(), rows.count() / size) * size;
  return starts.Reshape(rows.type().WithDim(-1, 1).shape) + rows;
}

Expr PermuteRows(Expr x, Expr rows) {
  return x.Reshape({rows.count(), x.dim(-1)}).Gather(RowsOfStack(rows), 0);
}

// b times the inverse of a triangle of a.
Expr OverTriangle(Expr b, Expr a, bool is_lower) {
  return Transposed(SolveTriangular(Transposed(a), Transposed(b), {!is_lower}));
}

Gradients OfSolve(bool is_lower, const Pullback& pullback, Expr y) {
  const Expr of_b =
      SolveTriangular(Transposed(pullback.inputs[0]), pullback.cotangent(), {!is_lower});
  const auto of_a = [&] {
    const Expr whole = -MatMul(of_b, Transposed(y));
    return is_lower ? LowerTriangle(whole) : UpperTriangle(whole);
  };
  return {pullback.IfWanted(0, of_a), of_b};
}

Gradients OfLu(const Pullback& pullback, Expr packed) {
  if (!pullback.cotangents[0]) return {};
  const Expr rows =
      Emit(prim::Result{1}, {packed}, ForEachMatrix(packed, DType::kInt64, {packed.dim(-1)}));
  const Expr g = pullback.cotangent(), lower = Transposed(Lu{packed, rows, rows}.lower());
  const Expr upper = Transposed(UpperTriangle(packed));
  const Expr middle = LowerTriangle(MatMul(lower, LowerTriangle(g, true)), true) +
                      UpperTriangle(MatMul(UpperTriangle(g), upper));
  const Expr permuted =
      OverTriangle(SolveTriangular(lower, middle, {.is_lower = false}), upper, true);
  return {PermuteRows(permuted, Ranking(rows, rows.dim(-1), /*largest=*/false))};
}

Gradients OfCholesky(Expr g, Expr lower) {
  const Expr middle = LowerTriangle(MatMul(Transposed(lower), g)) * (1 - IdentityLike(g) / 2);
  const Expr half =
      OverTriangle(SolveTriangular(Transposed(lower), middle, {.is_lower = false}), lower, true);
  return {(half + Transposed(half)) / 2};
}

// Townsend, "Differentiating the singular value decomposition". The columns that full matrices add
// are not determined by x, so they pass nothing back.
Gradients OfSvd(const Pullback& pullback) {
  const Expr x = pullback.inputs[0];
  const int last = x.rank() - 1;
  const int64_t count = std::min(x.dim(-2), x.dim(-1));
  const Exprs factors = Svd(x, /*has_vectors=*/true, /*full_matrices=*/false);
  const Expr s = AsRow(factors[0]), u = factors[1], v = factors[2];
  Gradients cotangents = pullback.cotangents;
  cotangents.resize(3);
  const Expr of_s = AsRow(cotangents[0].value_or(ZerosLike(factors[0])));
  Expr gradient = MatMul(u * of_s, Transposed(v));
  const Expr gaps = s * s - Transposed(s * s);
  const Expr inverse_gaps = WhereElse(gaps, 1 / WhereElse(gaps, gaps, 1), 0);
  // The term of one side, as if that were U.
  const auto term = [&](Expr own, Expr other, Expr cotangent) {
    const Expr g = cotangent.Slice(last, 0, count), inside = MatMul(Transposed(own), g);
    Expr sum = MatMul(own, inverse_gaps * (inside - Transposed(inside)) * s);
    if (own.dim(-2) > count) sum = sum + (g - MatMul(own, inside)) / s;
    return MatMul(sum, Transposed(other));
  };
  if (const std::optional<Expr>& of_u = cotangents[1]) gradient = gradient + term(u, v, *of_u);
  if (const std::optional<Expr>& of_v = cotangents[2])
    gradient = gradient + Transposed(term(v, u, *of_v));
  return {gradient};
}

}  // namespace

Expr Transposed(Expr x) { return x.MoveAxis(x.rank() - 1, x.rank() - 2); }
Expr Adjoint(Expr x) { return Transposed(Conjugate(x)); }

Expr LowerTriangle(Expr x, bool strict) {
  return Triangle(x, Full(x.builder(), {DType::kInt64, {}}, strict ? -1 : 0), /*upper=*/false);
}

Expr UpperTriangle(Expr x, bool strict) {
  return Triangle(x, Full(x.builder(), {DType::kInt64, {}}, strict ? 1 : 0), /*upper=*/true);
}

Expr IdentityLike(Expr x) {
  return Not(DiagonalNumbers(x.builder(), x.dim(-2), x.dim(-1)))
      .Cast(x.dtype())
      .Broadcast(x.shape());
}

Expr DiagonalOf(Expr x) {
  const int64_t size = x.dim(-1);
  return x.Reshape(Joined({BatchOf(x), {size * size}}))
      .StridedSlice(x.rank() - 2, 0, size + 1, size);
}

Expr SolveTriangular(Expr a, Expr b, Triangular options) {
  const Dims batch = BroadcastShapes(BatchOf(a), BatchOf(b)).value();  // NOLINT(*-optional-access)
  const int64_t count = Product(batch), rows = b.dim(-2), columns = b.dim(-1);
  if (count > 1 && Product(BatchOf(a)) == 1) {  // The right sides become more columns of one.
    const Expr wide =
        b.Reshape({count, rows, columns}).MoveAxis(0, 1).Reshape({rows, count * columns});
    return SolveTriangular(a.Reshape({rows, rows}), wide, options)
        .Reshape({rows, count, columns})
        .MoveAxis(1, 0)
        .Reshape(Joined({batch, {rows, columns}}));
  }
  a = Widest(a).Broadcast(Joined({batch, {a.dim(-2), a.dim(-1)}}));
  b = Widest(b).Broadcast(Joined({batch, {b.dim(-2), b.dim(-1)}}));
  const prim::LinearAlgebra solve{options.is_lower ? kSolveLower : kSolveUpper,
                                  options.fails_if_singular};
  return Emit(solve, {a, b}, b.type());
}

Lu Lu::Of(Expr x) {
  x = Widest(x);
  const Exprs results = Factors(kLu, x,
                                {x.type(), ForEachMatrix(x, DType::kInt64, {x.dim(-1)}),
                                 ForEachMatrix(x, DType::kInt64, {})});
  return {results[0], results[1], results[2]};
}

Expr Lu::Solve(Expr b) const {
  const Expr halfway = SolveTriangular(lower(), PermuteRows(b, rows), {.is_lower = true});
  return SolveTriangular(packed, halfway, {.is_lower = false, .fails_if_singular = true});
}

Expr Cholesky(Expr x) {
  x = Widest(x);
  return Factors(kCholesky, x, {x.type()})[0];
}

Reflections Reflections::OfQr(Expr x) {
  x = Widest(x);
  const Exprs results =
      Factors(kQr, x, {x.type(), ForEachMatrix(x, x.dtype(), {std::min(x.dim(-2), x.dim(-1))})});
  return {results[0], results[1]};
}

// In the compact WY form, Q is I - V T V^H, where T is tau over a triangle with a diagonal of ones.
Expr Reflections::Times(Expr b, bool adjoint) const {
  b = Widest(b);
  if (tau.dim(-1) == 0) return b;
  const Expr columns = Widest(packed).Slice(packed.rank() - 1, 0, tau.dim(-1));
  const Expr v = LowerTriangle(columns, /*strict=*/true) + IdentityLike(columns);
  const Expr scales = AsColumn(adjoint ? Conjugate(Widest(tau)) : Widest(tau));
  const Expr overlaps = scales * MatMul(Adjoint(v), v);
  const Expr triangle = (adjoint ? LowerTriangle(overlaps, true) : UpperTriangle(overlaps, true)) +
                        IdentityLike(overlaps);
  return b - MatMul(v, SolveTriangular(triangle, scales * MatMul(Adjoint(v), b),
                                       {.is_lower = adjoint}));
}

Exprs Svd(Expr x, bool has_vectors, bool full_matrices) {
  x = Widest(x);
  const int64_t count = std::min(x.dim(-2), x.dim(-1));
  Types types = {ForEachMatrix(x, x.dtype(), {count})};
  for (const int64_t size : has_vectors ? Dims{x.dim(-2), x.dim(-1)} : Dims()) {
    types.push_back(ForEachMatrix(x, x.dtype(), {size, full_matrices ? size : count}));
  }
  return Factors(kSvd, x, std::move(types));
}

absl::StatusOr<Gradients> GradientOfLinearAlgebra(const prim::LinearAlgebra& algebra,
                                                  const Pullback& pullback, Expr y) {
  switch (algebra.routine) {
    case kLu: return OfLu(pullback, y);
    case kCholesky: return OfCholesky(pullback.cotangent(), y);
    case kSvd: return OfSvd(pullback);
    case kSolveLower:
    case kSolveUpper: return OfSolve(algebra.routine == kSolveLower, pullback, y);
    case kQr: break;
  }
  return Error(Reason::kInvalidRequest, "a QR factorisation has no gradient, as in MindSpore");
}

}  // namespace opserve::ops
