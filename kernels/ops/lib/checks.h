// Checks and size arithmetic that several families of ops share. All of them accept dynamic sizes.
#pragma once

#include <string_view>

#include "kernels/core/shape.h"

namespace opserve {

template <typename... Args>
absl::Status BadShape(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Reason::kShapeMismatch, format, std::forward<Args>(args)...);
}

absl::Status CheckRank(std::string_view name, const TensorType& type, int lowest, int highest);
inline absl::Status CheckRank(std::string_view name, const TensorType& type, int rank) {
  return CheckRank(name, type, rank, rank);
}

// `why` completes "NAME must have the shape [...]".
absl::Status CheckShape(std::string_view name, const TensorType& type, const Dims& shape,
                        std::string_view why);

absl::Status CheckNotEmpty(std::string_view name, const TensorType& type);

// Whether attribute `name` is in [-rank, rank).
absl::Status CheckAxis(std::string_view name, int64_t axis, const TensorType& type);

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

}  // namespace opserve
