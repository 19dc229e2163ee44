#include "tests/kernels/cuda/conv/conv_case.h"

#include "tests/kernels/cuda/tolerance.h"

namespace opserve::testing {

ConvCase& ConvCase::Steps(int64_t each_stride, int64_t pad, int64_t each_dilation) {
  stride.assign(x.size() - 2, each_stride);
  dilation.assign(x.size() - 2, each_dilation);
  pad_before = pad_after = Dims(x.size() - 2, pad);
  return *this;
}

Window ConvCase::window() const {
  const auto filled = [&](const Dims& dims, int64_t value) {
    return dims.empty() ? Dims(x.size() - 2, value) : dims;
  };
  return {Dims(weight.begin() + 2, weight.end()), filled(stride, 1), filled(dilation, 1),
          filled(pad_before, 0), filled(pad_after, 0)};
}

TensorType ConvCase::output() const {
  Builder builder;
  const Value input = builder.Input({dtype, x}), filters = builder.Input({dtype, weight});
  return builder.type(builder.Conv({window(), groups()}, {input, filters}));
}

Value ConvCase::AddX(TestGraph& graph) const {
  return channels_last ? graph.RandomChannelsLastInput({dtype, x}) : graph.RandomInput({dtype, x});
}

Value ConvCase::AddConv(TestGraph& graph, Values operands, int64_t offset_groups) const {
  if (epilogue.bias) operands.push_back(graph.RandomConstant({dtype, {weight[0]}}));
  if (epilogue.residual) operands.push_back(graph.RandomInput(output()));
  if (offset_groups == 0) return graph.Conv({window(), groups(), epilogue}, std::move(operands));
  return graph.DeformConv({window(), groups(), offset_groups, epilogue}, std::move(operands));
}

std::string format_as(const ConvCase& conv) {
  return fmt::format("{} {}{} by {}: {}", conv.dtype, conv.x,
                     conv.channels_last ? " channels-last" : "", conv.weight,
                     Describe(prim::Conv{conv.window(), conv.groups(), conv.epilogue}));
}

::testing::AssertionResult ConvMatchesReference(const Backend& backend, const ConvCase& conv,
                                                std::string_view kernel) {
  TestGraph graph;
  const Value y =
      conv.AddConv(graph, {conv.AddX(graph), graph.RandomConstant({conv.dtype, conv.weight})});
  const Tolerance tolerance = kernel.starts_with("cuDNN")
                                  ? SumTolerance(conv.dtype, conv.terms(), conv.epilogue)
                                  : ToleranceFor(conv.dtype, conv.terms());
  return MatchesReference(backend, graph, y, tolerance, kernel) << " for " << format_as(conv);
}

int64_t RandomCases::Between(int64_t low, int64_t high) {
  return std::uniform_int_distribution(low, high)(random_);
}

Epilogue RandomCases::NextEpilogue(DType dtype) {
  const int index = epilogues_++;
  // Fusion gives hard-swish only to wider floats.
  const int activation = IsFloat16Bit(dtype) ? index % 3 : (index + index / 4) % 4;
  return {index % 2 == 1, index / 2 % 2 == 1, SimpleActivation(activation)};
}

ConvCase RandomCases::Conv(DType dtype, int rank, int64_t groups, int64_t group_channels,
                           int64_t group_filters) {
  ConvCase conv{.dtype = dtype,
                .x = {Between(1, 2), groups * group_channels},
                .weight = {groups * group_filters, group_channels},
                .epilogue = NextEpilogue(dtype),
                .channels_last = Between(0, 1) == 1};
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t taps = conv.weight.emplace_back(Between(1, 4));
    const int64_t span = (taps - 1) * conv.dilation.emplace_back(Between(1, 2)) + 1;
    conv.stride.push_back(Between(1, 3));
    const int64_t before = conv.pad_before.emplace_back(Between(0, 3));
    const int64_t after = conv.pad_after.emplace_back(Between(0, 3));
    conv.x.push_back(std::max<int64_t>(span - before - after, 1) + Between(0, rank == 2 ? 14 : 5));
  }
  return conv;
}

}  // namespace opserve::testing
