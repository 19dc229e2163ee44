// Distributions. Each is a pure function of a key that CheckKey accepts, and of a valid type.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

absl::Status CheckKey(Expr key);

// These give float64 if that is the type's dtype, and otherwise float32.

// Between 0 and 1, and never either.
Expr RandomUniform(Expr key, const TensorType& type);
Expr RandomNormal(Expr key, const TensorType& type);
// In [0, 1), also once it is rounded to the type's dtype.
Expr RandomFraction(Expr key, const TensorType& type);

// 1 with that chance, and otherwise 0. A tensor of chances is a float, and broadcasts to `shape`.
Expr RandomMask(Expr key, const Dims& shape, Expr chance);
Expr RandomMask(Expr key, const Dims& shape, double chance);
// Dropout, for a mask that keeps an element with the chance `keep_prob`.
Expr ScaleKept(Expr x, Expr mask, double keep_prob);

// From each row of float64 `weights` [N,C], `count` int64 classes with replacement. C is not 0.
Expr RandomClasses(Expr key, Expr weights, int64_t count);
// Those weights, from their logarithms.
Expr WeightsOfLogits(Expr logits);

// The int64 numbers 0 to count - 1, shuffled.
Expr RandomPermutation(Expr key, int64_t count);

}  // namespace opserve::ops
