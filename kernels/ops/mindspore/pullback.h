// For gradient ops, which differentiate the formula of their forward op.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>
#include <string_view>

#include "kernels/ops/lib/expr.h"

namespace opserve::ops::mindspore {

// The gradients of the float `primals`, in their dtypes. `dy` is the input called `name`. It must
// have the shape of the formula's result, or one element if that is a scalar.
absl::StatusOr<Exprs> Pullbacks(
    absl::FunctionRef<absl::StatusOr<Expr>(std::span<const Expr>)> formula,
    std::span<const Expr> primals, std::string_view name, Expr dy);
absl::StatusOr<Expr> Pullback(absl::FunctionRef<absl::StatusOr<Expr>(Expr)> formula, Expr primal,
                              std::string_view name, Expr dy);

// Zeros in the dtype of `dy`, for the primal of a linear formula. It checks the shape.
absl::StatusOr<Expr> StandIn(Expr dy, const Dims& shape);

}  // namespace opserve::ops::mindspore
