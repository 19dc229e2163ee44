// Softmax and the norms. All take floats, compute in at least float32 and round once.
#pragma once

#include <optional>

#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

Expr Softmax(Expr x, int axis);
Expr LogSoftmax(Expr x, int axis);

struct ChannelVectors {
  Expr scale, bias, mean, variance;  // Of any float dtypes.
};

// For inference. The steps are those that a convolution can absorb.
Expr BatchNorm(Expr x, int channel_axis, ChannelVectors vectors, double epsilon);

// The mean and the biased variance are vectors along the channels, in the accumulator's dtype.
struct NormalizedBatch {
  Expr y, mean, variance;
};

// Normalises each channel with its own statistics. The scale and the bias are vectors of any float
// dtypes.
NormalizedBatch BatchNormTraining(Expr x, int channel_axis, Expr scale, Expr bias, double epsilon);

// Those of the scale and the bias are in the accumulator's dtype.
struct BatchNormGradients {
  Expr x, scale, bias;
};

// From the gradient of `y`, and the statistics that BatchNormTraining gave for x.
BatchNormGradients BatchNormBackward(Expr dy, Expr x, int channel_axis, Expr scale, Expr mean,
                                     Expr variance, double epsilon);

struct LayerNormOptions {
  int first_axis;
  double epsilon;
  bool in_float64 = false;
  bool with_statistics = false;
};

// Normalises over the last axes with their mean and biased variance. The scale and the bias have
// the dtype of x, and broadcast to it. With statistics it also gives the mean and 1 / sqrt(variance
// + epsilon), unrounded and with size 1 on those axes.
Exprs LayerNorm(Expr x, Expr scale, std::optional<Expr> bias, const LayerNormOptions& options);

// Neither is rounded. `inverse` is 1 / sqrt(mean square + epsilon), with size 1 on the last axes.
struct RmsNormalized {
  Expr y, inverse;
};

// Divides by the root mean square over the last axes. The scale, of any floats, broadcasts to x.
RmsNormalized RmsNorm(Expr x, Expr scale, int first_axis, double epsilon);

// The same as one composite, for a scale of the dtype of x and the shape of its last axes.
Expr RmsNormComposite(Expr x, Expr scale, int first_axis, double epsilon);

// A layer norm of each group of channels of x [N,C,...]. The scale and the bias are [C].
Expr GroupNorm(Expr x, int64_t groups, Expr scale, Expr bias, double epsilon, bool in_float64);

}  // namespace opserve::ops
