// Einstein summation.
#pragma once

#include <span>
#include <string_view>

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// `equation` is as in NumPy, such as "...ij,jk->...ik". The operands share a dtype that MatMul
// takes, and are multiplied from left to right.
absl::StatusOr<Expr> Einsum(std::string_view equation, std::span<const Expr> operands);

}  // namespace opserve::ops
