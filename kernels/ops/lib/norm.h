// The formulas that MindSpore's norms share with ONNX's.
#pragma once

#include "kernels/ir/builder.h"

namespace opserve {

struct ChannelVectors {
  Value gamma, beta, mean, variance;  // Of any float dtypes.
};

// Rounds once, to the dtype of x. The steps are those that a convolution can absorb.
Value BatchNormalize(Builder& b, Value x, int channel_axis, ChannelVectors vectors, double epsilon);

struct Standardized {
  Value normal;           // (x - mean) / deviation
  Value mean, deviation;  // With size 1 on the axes.
};

// With the biased variance, computed in `wide`, which holds every value of x.
Standardized Standardize(Builder& b, Value x, DType wide, const Dims& axes, double epsilon);

}  // namespace opserve
