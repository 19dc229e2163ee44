#include "tests/kernels/cpu/conv/conv_case.h"

namespace opserve::testing {

TensorType ConvCase::input_type() const {
  TensorType type{dtype, {batch, groups * in_channels}};
  type.shape.insert(type.shape.end(), image.begin(), image.end());
  return type;
}

TensorType ConvCase::weight_type() const {
  TensorType type{dtype, {groups * out_channels, in_channels}};
  type.shape.insert(type.shape.end(), window.size.begin(), window.size.end());
  return type;
}

TensorType ConvCase::output_type() const {
  TensorType type{dtype, {batch, groups * out_channels}};
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t padded = image[axis] + window.pad_before[axis] + window.pad_after[axis];
    type.shape.push_back((padded - window.span(axis)) / window.stride[axis] + 1);
  }
  return type;
}

TensorType ConvCase::offsets_type() const {
  return output_type().WithDim(1, 3 * offset_groups * Product(window.size));
}

::testing::AssertionResult ConvCase::Matches(const Backend& backend, std::string_view kernel,
                                             const std::optional<Tensor>& x,
                                             const std::optional<Tensor>& offsets) const {
  TestGraph graph;
  graph.allow_winograd = allow_winograd;
  const auto input = [&](const TensorType& type, const std::optional<Tensor>& given) {
    if (given && !channels_last) return graph.Feed(*given);
    if (given) {
      const int last = type.rank() - 1;
      TestGraph mover;
      const Value moved = mover.MoveAxis(mover.Feed(*given), 1, last);
      return graph.MoveAxis(graph.Feed(RunGraph(backend, mover, {moved})->outputs[0]), last, 1);
    }
    return channels_last ? graph.RandomChannelsLastInput(type) : graph.RandomInput(type);
  };
  const auto constant = [&](const TensorType& type, const std::optional<Tensor>& given) {
    return given ? graph.Constant(*given) : graph.RandomConstant(type);
  };
  const TensorType weight = weight_type();

  Values inputs = {input(input_type(), x), constant(weight, weights)};
  if (offset_groups > 0) inputs.push_back(input(offsets_type(), offsets));
  if (epilogue.bias) inputs.push_back(constant({dtype, {weight.dim(0)}}, bias));
  if (epilogue.residual) inputs.push_back(input(output_type(), {}));
  const Value y = offset_groups > 0
                      ? graph.DeformConv({window, groups, offset_groups, epilogue}, inputs)
                      : graph.Conv({window, groups, epilogue}, inputs);

  const int64_t terms = in_channels * Product(window.size) * (offset_groups > 0 ? 4 : 1) + 2;
  Tolerance usual = ToleranceFor(dtype, terms);
  if (allow_winograd) usual.atol *= 4;
  return MatchesReference(backend, graph, y, tolerance.value_or(usual), kernel)
         << "\n"
         << Describe(graph.graph()[y].primitive)
         << fmt::format(" of {}{} and {}", input_type(), channels_last ? " channels-last" : "",
                        weight);
}

Window SquareWindow(int rank, int64_t size, int64_t stride, int64_t pad, int64_t dilation) {
  return {Dims(rank, size), Dims(rank, stride), Dims(rank, dilation), Dims(rank, pad),
          Dims(rank, pad)};
}

int64_t ConvDice::Between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(engine_() % (high - low + 1));
}

ConvCase ConvDice::Case(int rank, int64_t max_taps, int64_t max_width) {
  ConvCase c{.dtype = Between(0, 1) == 0 ? DType::kFloat32 : kFloatDTypes[Between(1, 3)],
             .batch = Between(1, 2),
             .epilogue = {Between(0, 1) == 1, Between(0, 3) == 0, SimpleActivation(Between(0, 3))}};
  Window& window = c.window;
  for (int axis = 0; axis < rank; ++axis) {
    window.size.push_back(Between(1, max_taps));
    window.stride.push_back(Between(0, 1) == 0 ? 1 : Between(1, 5));
    window.dilation.push_back(Between(0, 2) > 0 ? 1 : Between(2, 4));
    window.pad_before.push_back(Between(0, window.span(axis) - 1));
    window.pad_after.push_back(Between(0, window.span(axis) - 1));
    const int64_t least = window.span(axis) - window.pad_before[axis] - window.pad_after[axis];
    const int64_t most = axis == rank - 1 ? max_width : axis == rank - 2 ? 19 : 4;
    c.image.push_back(std::max(least, Between(1, most)));
  }
  return c;
}

Tensor Sprinkled(const TensorType& type, int64_t period, const std::vector<double>& values) {
  std::vector<double> all = RandomTensor(type, 7).ToValues();
  for (size_t i = 0; i * period < all.size(); ++i) all[i * period] = values[i % values.size()];
  return Tensor::FromValues(type, all).value();
}

}  // namespace opserve::testing
