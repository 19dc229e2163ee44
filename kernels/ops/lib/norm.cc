#include "kernels/ops/lib/norm.h"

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
  const Value centred = b.Binary(kSub, b.Cast(x, wide), mean);
  const Value normal = b.Binary(kDiv, centred, Deviation(b, variance, epsilon));
  return b.Cast(b.Binary(kAdd, b.Binary(kMul, normal, gamma), beta), type.dtype);
}

Standardized Standardize(Builder& b, Value x, DType wide, const Dims& axes, double epsilon) {
  // A rounded mean differs from equal values, and dividing by their deviation would magnify that.
  // Distances from a pivot are exact there. The pivot is the first value, held to the least
  // magnitude, so that taking it away costs no value its digits.
  Value first = x;
  for (const int64_t axis : axes) {
    const TensorType type = b.type(first);
    first = type.dim(axis) > 0 ? b.Slice(first, static_cast<int>(axis), 0, 1)
                               : b.Full(type.WithDim(axis, 1), 0);
  }
  const Value least = b.Reduce(Reduction::kMin, b.Unary(kAbs, x), axes);
  // As one program with its reader, or the pivot and the widening would be steps of their own.
  const auto with_pivot = [&, stored = b.type(x).dtype](Value value, Opcode opcode) {
    Program program{{{kInput, b.type(value).dtype, 0}, {kInput, stored, 1}, {kInput, stored, 2}}};
    const auto append = [&](const Instruction& instruction) {
      program.instructions.push_back(instruction);
      return static_cast<int>(program.instructions.size()) - 1;
    };
    const auto widened = [&](int input) {
      return program.instructions[input].dtype == wide ? input : append({kCast, wide, input});
    };
    const int bound = widened(2);
    const int above = append({kMaximum, wide, widened(1), append({kNeg, wide, bound})});
    append({opcode, wide, widened(0), append({kMinimum, wide, above, bound})});
    return b.Map(std::move(program), {value, first, least});
  };
  const Value distance = with_pivot(x, kSub);
  const Value offset = b.Reduce(Reduction::kMean, distance, axes);
  const Value centred = b.Binary(kSub, distance, offset);
  const Value variance = b.Reduce(Reduction::kMean, b.Binary(kMul, centred, centred), axes);
  const Value deviation = Deviation(b, variance, epsilon);
  return {b.Binary(kDiv, centred, deviation), with_pivot(offset, kAdd), deviation};
}

}  // namespace opserve
