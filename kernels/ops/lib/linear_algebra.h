// Factorisations and solves, on stacks of matrices that have rows and columns. They take floats,
// and unless they say otherwise complex numbers. All compute in float64 or complex128, and give
// that.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

Expr Transposed(Expr x);
// The conjugate transpose.
Expr Adjoint(Expr x);
// With `strict`, without the diagonal.
Expr LowerTriangle(Expr x, bool strict = false);
Expr UpperTriangle(Expr x, bool strict = false);
// Of the type of x, with ones on each diagonal.
Expr IdentityLike(Expr x);
// Of square matrices, as vectors.
Expr DiagonalOf(Expr x);

// The x for which one triangle of a, times x, is b. The leading axes broadcast.
struct Triangular {
  bool is_lower;
  bool fails_if_singular = false;
};
Expr SolveTriangular(Expr a, Expr b, Triangular options);

// Of square matrices, as prim::LinearAlgebra describes it.
struct Lu {
  static Lu Of(Expr x);

  Expr lower() const { return LowerTriangle(packed, /*strict=*/true) + IdentityLike(packed); }
  // The run fails if a matrix is singular. `b` has the same leading axes.
  Expr Solve(Expr b) const;

  Expr packed, rows, sign;
};

// Real and lower triangular, from the lower triangle of x. Its gradient is symmetric.
Expr Cholesky(Expr x);

// A product of Householder reflections, as LAPACK holds the Q of a QR factorisation.
struct Reflections {
  static Reflections OfQr(Expr x);

  // Q, or its adjoint, times b.
  Expr Times(Expr b, bool adjoint = false) const;

  Expr packed;  // [M,N], with a vector below the diagonal in each of the first K columns.
  Expr tau;     // [K]
};

// Real. The singular values, and with `has_vectors` then U and V.
Exprs Svd(Expr x, bool has_vectors, bool full_matrices);

}  // namespace opserve::ops
