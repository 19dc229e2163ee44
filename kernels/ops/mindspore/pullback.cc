#include "kernels/ops/mindspore/pullback.h"

#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/gradient.h"

namespace opserve::ops::mindspore {

absl::StatusOr<Exprs> Pullbacks(
    absl::FunctionRef<absl::StatusOr<Expr>(std::span<const Expr>)> formula,
    std::span<const Expr> primals, std::string_view name, Expr dy) {
  const auto like_dy = [&](std::span<const Expr> at) -> absl::StatusOr<Exprs> {
    ASSIGN_OR_RETURN(const Expr y, formula(at));
    if (y.rank() > 0 || dy.count() != 1) {
      RETURN_IF_ERROR(CheckShape(name, dy, y.shape(), "that of the forward op's result"));
    }
    return Exprs{y.Cast(dy.dtype()).Reshape(dy.shape())};
  };
  return Vjp(like_dy, primals, {&dy, 1});
}

absl::StatusOr<Expr> Pullback(absl::FunctionRef<absl::StatusOr<Expr>(Expr)> formula, Expr primal,
                              std::string_view name, Expr dy) {
  const auto of_first = [&](std::span<const Expr> at) { return formula(at[0]); };
  ASSIGN_OR_RETURN(const Exprs gradients, Pullbacks(of_first, {&primal, 1}, name, dy));
  return gradients[0];
}

absl::StatusOr<Expr> StandIn(Expr dy, const Dims& shape) {
  const TensorType type{dy.dtype(), shape};
  RETURN_IF_ERROR(ValidateType(type));
  return Full(dy.builder(), type, 0);
}

}  // namespace opserve::ops::mindspore
