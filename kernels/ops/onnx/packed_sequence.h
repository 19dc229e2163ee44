// A sequence of tensors as two tensors. The vector `values` holds the elements of them all, and the
// int64 matrix `table` has a row for each: where it starts in `values`, its rank, and its sizes,
// followed by ones.
#pragma once

#include "kernels/core/shape.h"

namespace opserve::ops::onnx::packed_sequence {

inline constexpr int64_t kOffset = 0, kRank = 1, kSizes = 2, kColumns = kSizes + kMaxRank;

}  // namespace opserve::ops::onnx::packed_sequence
