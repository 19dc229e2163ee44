// Declared shapes that leave even the rank to each run. As in MindSpore, such a shape is [-2].
#pragma once

#include "kernels/core/shape.h"

namespace opserve {

inline constexpr int64_t kAnyRank = -2;

inline bool HasAnyRank(absl::Span<const int64_t> shape) {
  return shape.size() == 1 && shape[0] == kAnyRank;
}

// As MayEqual, for a declared shape.
inline bool Admits(absl::Span<const int64_t> declared, absl::Span<const int64_t> shape) {
  return HasAnyRank(declared) || MayEqual(declared, shape);
}

}  // namespace opserve
