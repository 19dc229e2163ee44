// Reverse-mode gradients of any formula, by a rule for each primitive. A gradient is made of
// primitives too, so it can be differentiated again.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

using Formula = absl::FunctionRef<absl::StatusOr<Exprs>(std::span<const Expr>)>;

// The vector-Jacobian product: for each primal, in its type, the gradient of the sum of the
// formula's outputs times their cotangents. Sizes are static.
//
// A cotangent has the shape of its output, and is cast to its dtype. The formula may read other
// values of the graph, which count as constants even if one is also a primal. Nothing passes an
// index, a comparison or a cast from a float to an integer, and a primal that nothing reaches gets
// zeros. Forward work that the gradient does not read is dropped, so if the formula is linear in a
// primal, any value of its type will do for it, such as a Full.
//
// A complex gradient or cotangent holds those of the two parts, as in MindSpore and PyTorch.
absl::StatusOr<Exprs> Vjp(Formula formula, std::span<const Expr> primals,
                          std::span<const Expr> cotangents);

// The same, for one primal and one output.
absl::StatusOr<Expr> GradientOf(absl::FunctionRef<absl::StatusOr<Expr>(Expr)> formula, Expr primal,
                                Expr cotangent);

// x, as a constant to every Vjp. It costs nothing.
Expr StopGradient(Expr x);

}  // namespace opserve::ops
