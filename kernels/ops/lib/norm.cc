#include "kernels/ops/lib/norm.h"

#include "kernels/ir/composites.h"

namespace opserve::ops {
namespace {

using enum Opcode;
using prim::Reduction;

Expr SoftmaxBody(Expr input, int axis, bool is_logarithm) {
  const Expr x = input.Widen(), shifted = x - x.Reduce(Reduction::kMax, {axis});
  const Expr powers = shifted.Apply(kExp), sum = powers.Reduce(Reduction::kSum, {axis});
  return (is_logarithm ? shifted - sum.Apply(kLog) : powers / sum).Cast(input.dtype());
}

Expr EmitSoftmax(Expr x, int axis, bool is_logarithm) {
  if (x.is_empty()) return SoftmaxBody(x, axis, is_logarithm);
  const int from_end = axis - x.rank();
  const auto body = [from_end, is_logarithm](Builder& builder, std::span<const Value> inputs) {
    const Expr input(builder, inputs[0]);
    return Values{SoftmaxBody(input, input.rank() + from_end, is_logarithm).value()};
  };
  return Emit(
      prim::Composite{std::string(is_logarithm ? composites::kLogSoftmax : composites::kSoftmax),
                      {static_cast<double>(from_end)},
                      body,
                      /*is_rowwise=*/true},
      {x}, x.type());
}

Expr Deviation(Expr variance, double epsilon) { return (variance + epsilon).Apply(kSqrt); }

// `value` less or plus the pivot, which is `first` held to the magnitude of `least`. It is one
// program, or the pivot and the widening would be steps of their own.
Expr WithPivot(Expr value, Opcode opcode, Expr first, Expr least, DType wide) {
  const DType stored = first.dtype();
  Program program{{{kInput, value.dtype(), 0}, {kInput, stored, 1}, {kInput, stored, 2}}};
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
  return value.Wrap(
      value.builder().Map(std::move(program), {value.value(), first.value(), least.value()}));
}

// The mean and the biased variance over some axes, in the dtype `wide`.
//
// A rounded mean differs from equal values, and dividing by their deviation would magnify that.
// Distances from a pivot are exact there. The pivot is the first value, held to the least
// magnitude, so that taking it away costs no value its digits.
struct Moments {
  static Moments Of(Expr x, const Dims& axes, DType wide) {
    Expr first = x;
    for (const int64_t axis : axes) {
      first = x.dim(axis) != 0 ? first.Slice(static_cast<int>(axis), 0, 1)
                               : Full(x.builder(), first.type().WithDim(axis, 1), 0);
    }
    const Expr least = x.Apply(kAbs).Reduce(Reduction::kMin, axes);
    const Expr distance = WithPivot(x, kSub, first, least, wide);
    const Expr offset = distance.Reduce(Reduction::kMean, axes), centred = distance - offset;
    return {centred, (centred * centred).Reduce(Reduction::kMean, axes), first, least, offset};
  }

  Expr Mean() const { return WithPivot(offset, kAdd, first, least, offset.dtype()); }

  Expr centred, variance;
  Expr first, least, offset;
};

Dims AxesBut(int kept, int rank) {
  Dims axes = Iota(rank);
  Erase(axes, kept);
  return axes;
}

Dims AxesFrom(int first, int rank) {
  Dims axes;
  for (int axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

TensorType StatisticOf(Expr x, int first_axis) {
  TensorType statistic = x.type().WithDType(AccumulatorOf(x.dtype()));
  std::fill(statistic.shape.begin() + first_axis, statistic.shape.end(), 1);
  return statistic;
}

Exprs BatchNormBody(Expr x, int channel_axis, Expr scale, Expr bias, double epsilon) {
  const Moments moments = Moments::Of(x, AxesBut(channel_axis, x.rank()), scale.dtype());
  const Expr normal = moments.centred * (1 / Deviation(moments.variance, epsilon));
  const Expr y =
      normal * scale.AlongAxis(channel_axis, x.rank()) + bias.AlongAxis(channel_axis, x.rank());
  return {y.Cast(x.dtype()), moments.Mean().Flat(), moments.variance.Flat()};
}

Exprs LayerNormBody(Expr x, Expr scale, std::optional<Expr> bias, const LayerNormOptions& options) {
  const DType wide = options.in_float64 ? DType::kFloat64 : AccumulatorOf(x.dtype());
  const Moments moments = Moments::Of(x, AxesFrom(options.first_axis, x.rank()), wide);
  const Expr deviation = Deviation(moments.variance, options.epsilon);
  const Expr normal = moments.centred / deviation;
  Expr y = normal * scale.Cast(wide);
  if (bias) y = y + bias->Cast(wide);
  y = y.Cast(x.dtype());
  if (!options.with_statistics) return {y};
  return {y, moments.Mean(), 1 / deviation};
}

Exprs RowStatistics(Expr x, int first_axis, double epsilon) {
  const int from_end = first_axis - x.rank();
  const auto body = [=](Builder& builder, std::span<const Value> inputs) {
    const Expr input(builder, inputs[0]);
    const DType wide = AccumulatorOf(input.dtype());
    const Moments moments =
        Moments::Of(input, AxesFrom(input.rank() + from_end, input.rank()), wide);
    const Expr pivot =
        WithPivot(moments.offset.Scalar(0), kAdd, moments.first, moments.least, wide);
    return ValuesOf(Exprs{Where(IsNaN(moments.offset), moments.offset, pivot), moments.offset,
                          1 / Deviation(moments.variance, epsilon)});
  };
  prim::Composite composite{std::string(composites::kRowStatistics),
                            {static_cast<double>(from_end), epsilon},
                            body,
                            /*is_rowwise=*/true};
  Exprs results;
  for (const Value value : x.builder().AddMany(std::move(composite), {x.value()},
                                               Types(3, StatisticOf(x, first_axis)))) {
    results.push_back(x.Wrap(value));
  }
  return results;
}

// For a scale and a bias that differ from row to row, as those of an instance norm do.
Exprs LayerNormByStatistics(Expr x, Expr scale, std::optional<Expr> bias,
                            const LayerNormOptions& options) {
  const Exprs statistics = RowStatistics(x, options.first_axis, options.epsilon);
  const Expr pivot = statistics[0], offset = statistics[1], inverse = statistics[2];
  Expr y = (x.Widen() - pivot - offset) * inverse * scale.Cast(inverse.dtype());
  if (bias) y = y + bias->Cast(y.dtype());
  y = y.Cast(x.dtype());
  if (!options.with_statistics) return {y};
  return {y, offset + pivot, inverse};
}

}  // namespace

Expr Softmax(Expr x, int axis) { return EmitSoftmax(x, axis, /*is_logarithm=*/false); }

Expr LogSoftmax(Expr x, int axis) { return EmitSoftmax(x, axis, /*is_logarithm=*/true); }

Expr BatchNorm(Expr x, int channel_axis, ChannelVectors vectors, double epsilon) {
  auto& [scale, bias, mean, variance] = vectors;
  for (Expr* vector : {&scale, &bias, &mean, &variance}) {
    *vector = vector->Cast(AccumulatorOf(x.dtype())).AlongAxis(channel_axis, x.rank());
  }
  const Expr centred = x.Widen() - mean;
  return (centred * (1 / Deviation(variance, epsilon)) * scale + bias).Cast(x.dtype());
}

NormalizedBatch BatchNormTraining(Expr x, int channel_axis, Expr scale, Expr bias, double epsilon) {
  const auto body = [=](Builder& builder, std::span<const Value> inputs) {
    return ValuesOf(BatchNormBody({builder, inputs[0]}, channel_axis, {builder, inputs[1]},
                                  {builder, inputs[2]}, epsilon));
  };
  const TensorType vector{AccumulatorOf(x.dtype()), {x.dim(channel_axis)}};
  const Values inputs = {x.value(), scale.Cast(vector.dtype).value(),
                         bias.Cast(vector.dtype).value()};
  prim::Composite composite{std::string(composites::kBatchNormTraining),
                            {static_cast<double>(channel_axis), epsilon},
                            body};
  const Values results =
      x.is_empty() ? body(x.builder(), inputs)
                   : x.builder().AddMany(std::move(composite), inputs, {x.type(), vector, vector});
  return {x.Wrap(results[0]), x.Wrap(results[1]), x.Wrap(results[2])};
}

BatchNormGradients BatchNormBackward(Expr dy, Expr x, int channel_axis, Expr scale, Expr mean,
                                     Expr variance, double epsilon) {
  for (Expr* vector : {&scale, &mean, &variance}) {
    *vector = vector->Cast(AccumulatorOf(x.dtype())).AlongAxis(channel_axis, x.rank());
  }
  const Dims axes = AxesBut(channel_axis, x.rank());
  const auto count = static_cast<double>(x.type().WithDim(channel_axis, 1).element_count());
  const Expr inverse = 1 / Deviation(variance, epsilon);
  const Expr normal = (x.Widen() - mean) * inverse, wide = dy.Widen();
  const Expr of_bias = wide.Reduce(Reduction::kSum, axes);
  const Expr of_scale = (wide * normal).Reduce(Reduction::kSum, axes);
  const Expr of_x = (wide - of_bias / count - normal * (of_scale / count)) * (scale * inverse);
  return {of_x.Cast(x.dtype()), of_scale.Flat(), of_bias.Flat()};
}

Exprs LayerNorm(Expr x, Expr scale, std::optional<Expr> bias, const LayerNormOptions& options) {
  const TensorType type = x.type();
  const Dims row(type.shape.begin() + options.first_axis, type.shape.end());
  if (x.is_empty() || (options.in_float64 && type.dtype != DType::kFloat64)) {
    return LayerNormBody(x, scale, bias, options);
  }
  if (scale.shape() != row || (bias && bias->shape() != row)) {
    return LayerNormByStatistics(x, scale, bias, options);
  }

  const int from_end = options.first_axis - type.rank();
  const auto body = [epsilon = options.epsilon, from_end, statistics = options.with_statistics](
                        Builder& builder, std::span<const Value> inputs) {
    const Expr input(builder, inputs[0]);
    const auto shift = inputs.size() > 2 ? std::optional(input.Wrap(inputs[2])) : std::nullopt;
    return ValuesOf(LayerNormBody(input, input.Wrap(inputs[1]), shift,
                                  {input.rank() + from_end, epsilon, false, statistics}));
  };
  Values inputs = {x.value(), scale.value()};
  if (bias) inputs.push_back(bias->value());
  Types types = {type};
  if (options.with_statistics) types.resize(3, StatisticOf(x, options.first_axis));
  prim::Composite composite{std::string(composites::kLayerNorm),
                            {static_cast<double>(from_end), options.epsilon},
                            body,
                            /*is_rowwise=*/true};
  Exprs results;
  for (const Value value :
       x.builder().AddMany(std::move(composite), std::move(inputs), std::move(types))) {
    results.push_back(x.Wrap(value));
  }
  return results;
}

RmsNormalized RmsNorm(Expr x, Expr scale, int first_axis, double epsilon) {
  const Expr wide = x.Widen();
  const Expr mean_square = (wide * wide).Reduce(Reduction::kMean, AxesFrom(first_axis, x.rank()));
  const Expr inverse = 1 / Deviation(mean_square, epsilon);
  return {wide * inverse * scale.Cast(wide.dtype()), inverse};
}

Expr RmsNormComposite(Expr x, Expr scale, int first_axis, double epsilon) {
  const int from_end = first_axis - x.rank();
  const auto body = [=](Builder& builder, std::span<const Value> inputs) {
    const Expr input(builder, inputs[0]);
    const Expr y = RmsNorm(input, input.Wrap(inputs[1]), input.rank() + from_end, epsilon).y;
    return Values{y.Cast(input.dtype()).value()};
  };
  return Emit(prim::Composite{std::string(composites::kRmsNorm),
                              {static_cast<double>(from_end), epsilon},
                              body,
                              /*is_rowwise=*/true},
              {x, scale}, x.type());
}

Expr GroupNorm(Expr x, int64_t groups, Expr scale, Expr bias, double epsilon, bool in_float64) {
  if (x.count() == 0) return x;
  Dims grouped = x.type().WithDim(1, x.dim(1) / groups).shape;
  grouped.insert(grouped.begin() + 1, groups);
  Dims channels = {groups, grouped[2]};
  channels.resize(x.rank(), 1);
  const Exprs y = LayerNorm(x.Reshape(grouped), scale.Reshape(channels), bias.Reshape(channels),
                            {2, epsilon, in_float64});
  return y[0].Reshape(x.shape());
}

}  // namespace opserve::ops
