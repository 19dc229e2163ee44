#include "kernels/ops/normalization.h"

namespace opserve {
namespace {

using enum Opcode;
using prim::Reduction;

Value Deviation(Builder& b, Value variance, double epsilon) {
  return b.Unary(kSqrt, b.Binary(kAdd, variance, b.Scalar(b.type(variance).dtype, epsilon)));
}

}  // namespace

Value BatchNormalize(Builder& b, Value x, int channel_axis, ChannelVectors vectors,
                     double epsilon) {
  const TensorType type = b.type(x);
  const DType wide = AccumulatorOf(type.dtype);
  auto& [gamma, beta, mean, variance] = vectors;
  for (Value* vector : {&gamma, &beta, &mean, &variance}) {
    *vector = b.AlongAxis(b.Cast(*vector, wide), channel_axis, type.rank());
  }
  const Value scale = b.Binary(kDiv, gamma, Deviation(b, variance, epsilon));
  const Value centred = b.Binary(kSub, b.Cast(x, wide), mean);
  return b.Cast(b.Binary(kAdd, b.Binary(kMul, centred, scale), beta), type.dtype);
}

Standardized Standardize(Builder& b, Value x, const Dims& axes, double epsilon) {
  const Value mean = b.Reduce(Reduction::kMean, x, axes);
  const Value centred = b.Binary(kSub, x, mean);
  const Value variance = b.Reduce(Reduction::kMean, b.Binary(kMul, centred, centred), axes);
  const Value deviation = Deviation(b, variance, epsilon);
  return {b.Binary(kDiv, centred, deviation), mean, deviation};
}

}  // namespace opserve
