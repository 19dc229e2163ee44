// Reading and checking operands.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/expr.h"

namespace opserve::onnx_ops {

// The most values in an operand that decides shapes.
inline constexpr int64_t kMaxKnownValues = 1 << 16;

// The contents of a scalar or a vector that decides shapes. Integers may be any int64.
absl::StatusOr<Dims> KnownInts(std::string_view name, Expr operand);
absl::StatusOr<std::vector<double>> KnownReals(std::string_view name, Expr operand);
absl::StatusOr<int64_t> KnownInt(std::string_view name, Expr operand);
// Checked as the shape of a tensor of `dtype` is.
absl::StatusOr<Dims> KnownShape(std::string_view name, Expr operand, DType dtype);

// The value of a constant of one element, for an op that has a faster form for it.
std::optional<double> Literal(Expr operand);

// An operand of one element, as a scalar.
absl::StatusOr<Expr> AsScalar(std::string_view name, Expr operand);

// These count from the front. No axis may come twice.
absl::StatusOr<int> ResolveAxis(std::string_view name, int64_t axis, int rank);
absl::StatusOr<Dims> ResolveAxes(std::string_view name, Dims axes, int rank);

// The shape to which the operands broadcast.
absl::StatusOr<Dims> CommonShape(std::span<const Expr> operands);

// Whether `operand` broadcasts to `shape` itself.
absl::Status CheckBroadcastsTo(std::string_view name, Expr operand, const Dims& shape);

}  // namespace opserve::onnx_ops
