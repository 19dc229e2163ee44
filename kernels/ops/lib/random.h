// Distributions. Each is a pure function of a key that CheckKey accepts, and of a valid type.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

absl::Status CheckKey(Expr key);

// These give float64 if that is the type's dtype, and otherwise float32.

// Between 0 and 1, and never either.
Expr RandomUniform(Expr key, const TensorType& type);
Expr RandomNormal(Expr key, const TensorType& type);

// The int64 numbers 0 to count - 1, shuffled.
Expr RandomPermutation(Expr key, int64_t count);

}  // namespace opserve::ops
