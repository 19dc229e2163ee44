// Operands that hold sizes, axes or single numbers.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "kernels/ops/lib/checks.h"
#include "kernels/ops/op.h"

namespace opserve::ops {

// The most values in an operand that decides shapes.
inline constexpr int64_t kMaxKnownValues = 1 << 16;

// The contents of a scalar or a vector that decides shapes. Integers may be any int64.
absl::StatusOr<Dims> KnownInts(Lowering& lowering, std::string_view name, Expr operand);
absl::StatusOr<std::vector<double>> KnownReals(Lowering& lowering, std::string_view name,
                                               Expr operand);
absl::StatusOr<int64_t> KnownInt(Lowering& lowering, std::string_view name, Expr operand);
absl::StatusOr<double> KnownReal(Lowering& lowering, std::string_view name, Expr operand);
// Checked as the shape of a tensor of `dtype` is.
absl::StatusOr<Dims> KnownShape(Lowering& lowering, std::string_view name, Expr operand,
                                DType dtype);

// The value of a constant of one element, for an op that has a faster form for it.
std::optional<double> Literal(Expr operand);

// An operand of one element, as a scalar.
absl::StatusOr<Expr> AsScalar(std::string_view name, Expr operand);

// Whether `operand` broadcasts to `shape` itself.
absl::Status CheckBroadcastsTo(std::string_view name, Expr operand, const Dims& shape);

}  // namespace opserve::ops
