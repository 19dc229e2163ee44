// Checks and size arithmetic that several families of ops share. All of them accept dynamic sizes.
#pragma once

#include <span>
#include <string_view>

#include "kernels/ops/attributes.h"
#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

template <typename... Args>
absl::Status BadShape(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Reason::kShapeMismatch, format, std::forward<Args>(args)...);
}

absl::Status CheckRank(std::string_view name, Expr x, int lowest, int highest);
inline absl::Status CheckRank(std::string_view name, Expr x, int rank) {
  return CheckRank(name, x, rank, rank);
}

// `why` completes "NAME must have the shape [...]".
absl::Status CheckShape(std::string_view name, Expr x, const Dims& shape, std::string_view why);

absl::Status CheckNotEmpty(std::string_view name, Expr x);

// An axis in [-rank, rank), counted from the front. No axis of a list may come twice.
absl::StatusOr<int> ResolveAxis(std::string_view name, int64_t axis, Expr x);
absl::StatusOr<Dims> ResolveAxes(std::string_view name, Dims axes, int rank);

// Whether the inputs differ only on `axis`, and fit in one tensor.
absl::Status CheckJoinable(std::span<const Expr> inputs, int axis);

// For an axis that has been checked.
inline int FromFront(int64_t axis, int rank) {
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

// A size that may overflow 64 bits on the way.
using WideSize = __int128;

// Too large a size becomes one that ValidateType refuses.
int64_t Narrow(WideSize size);

// kDynamic if any size is, unless another is 0.
int64_t ProductOrDynamic(const Dims& sizes);

}  // namespace opserve::ops
