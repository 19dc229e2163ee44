#include <array>
#include <cmath>

#include "tests/kernels/cuda/backend_fixture.h"
#include "tests/kernels/cuda/conv/conv_case.h"

namespace opserve::testing {
namespace {

using enum DType;
using ConvTest = CudaBackendTest;

constexpr std::array kNarrowFloats = {kFloat32, kFloat16, kBFloat16};
constexpr std::array kFloats = {kFloat32, kFloat16, kBFloat16, kFloat64};
constexpr int kEpilogues = 12;

TEST_F(ConvTest, CudnnTakesEveryDtypeAndEpilogue) {
  RandomCases cases(1);
  for (const DType dtype : kFloats) {
    for (int i = 0; i < kEpilogues; ++i) {
      const int64_t groups = cases.Between(1, 3), channels = cases.Between(5, 9);
      const int rank = i % 5 == 0 ? 3 : 2;
      EXPECT_TRUE(ConvMatchesReference(
          backend(), cases.Conv(dtype, rank, groups, channels, cases.Between(1, 9)), "cuDNN"));
    }
  }
}

// A size of 1 leaves a stride free, and cuDNN tells the layout from the strides.
TEST_F(ConvTest, CudnnTakesSizesOfOne) {
  for (const DType dtype : {kFloat32, kFloat16}) {
    for (const auto& [x, weight] : {std::pair<Dims, Dims>{{3, 8, 1, 1}, {16, 8, 1, 1}},
                                    {{2, 8, 3, 3}, {8, 8, 3, 3}},
                                    {{1, 8, 5, 1}, {1, 8, 3, 1}},
                                    {{2, 6, 3, 4, 5}, {6, 1, 2, 2, 2}}}) {
      EXPECT_TRUE(ConvMatchesReference(
          backend(), {dtype, x, weight, {true, true, Activation(Opcode::kRelu)}}, "cuDNN"));
    }
  }
}

TEST_F(ConvTest, CudnnSplitsABatchThatNoGridHolds) {
  const ConvCase conv{kFloat32, {65'543, 5, 1, 1}, {3, 5, 1, 1}, {.residual = true}};
  EXPECT_TRUE(ConvMatchesReference(backend(), conv, "cuDNN"));
}

TEST_F(ConvTest, DepthwiseTakesAnyWindow) {
  RandomCases cases(2);
  for (const DType dtype : kNarrowFloats) {
    for (int i = 0; i < kEpilogues; ++i) {
      const int64_t channels = cases.Between(2, 12), multiplier = i % 4 == 0 ? 3 : 1;
      EXPECT_TRUE(ConvMatchesReference(backend(), cases.Conv(dtype, 2, channels, 1, multiplier),
                                       "depthwise"));
    }
  }
}

TEST_F(ConvTest, DepthwiseTakesItsSpecialWindowsInBothLayouts) {
  RandomCases cases(3);
  for (const DType dtype : kNarrowFloats) {
    for (const auto& [taps, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {5, 2}}) {
      for (const bool channels_last : {false, true}) {
        ConvCase conv{
            dtype, {2, 12, 21, 11}, {12, 1, taps, taps}, cases.NextEpilogue(dtype), channels_last};
        EXPECT_TRUE(ConvMatchesReference(backend(), conv.Steps(stride, taps / 2),
                                         channels_last ? "vector depthwise" : "depthwise"));
      }
    }
  }
}

TEST_F(ConvTest, FewChannelKernelTakesAnyStepsButAcross) {
  RandomCases cases(4);
  for (int i = 0; i < 3 * kEpilogues; ++i) {
    const DType dtype = kNarrowFloats[i < 2 * kEpilogues ? 0 : 1 + i % 2];
    const int64_t channels = cases.Between(1, 2);
    ConvCase conv = cases.Conv(dtype, i % 5 < 2 ? 3 : 2, 1, channels,
                               cases.Between(1, dtype == kFloat32 ? 11 : 2));
    conv.weight.back() = 3 + 2 * cases.Between(0, 1);
    conv.stride.back() = conv.dilation.back() = 1;
    conv.x.back() += 4;
    if (conv.x.size() == 5) conv.stride[i % 2] = 1;  // Or the halo would not fit.
    EXPECT_TRUE(ConvMatchesReference(backend(), conv, "few channels"));
  }
}

TEST_F(ConvTest, FewChannelKernelSpansTiles) {
  EXPECT_TRUE(ConvMatchesReference(
      backend(), ConvCase{kFloat32, {2, 1, 11, 19, 24}, {1, 1, 5, 5, 5}}.Steps(1, 2),
      "few channels"));
  EXPECT_TRUE(ConvMatchesReference(
      backend(), ConvCase{kFloat32, {1, 4, 45, 70}, {9, 4, 3, 3}}.Steps(1, 1), "few channels"));
}

TEST_F(ConvTest, TensorCoreKernelTakesAnyWindow) {
  RandomCases cases(5);
  for (int i = 0; i < kEpilogues; ++i) {
    const int64_t channels = cases.Between(1, 4);
    const ConvCase conv = cases.Conv(kFloat16, 2 + i % 5 % 2, 1, channels, cases.Between(3, 37));
    EXPECT_TRUE(ConvMatchesReference(backend(), conv, "tensor-core"));
  }
}

TEST_F(ConvTest, TensorCoreKernelSpansTiles) {
  const ConvCase same{.dtype = kFloat16,
                      .x = {2, 3, 5, 9, 16},
                      .weight = {32, 3, 4, 3, 3},
                      .pad_before = {1, 1, 1},
                      .pad_after = {2, 1, 1}};
  EXPECT_TRUE(ConvMatchesReference(backend(), same, "tensor-core"));
  EXPECT_TRUE(ConvMatchesReference(
      backend(), ConvCase{kFloat16, {1, 3, 39, 45}, {40, 3, 7, 7}}.Steps(2, 3), "tensor-core"));
}

TEST_F(ConvTest, DirectKernelTakesHugeSteps) {
  RandomCases cases(6);
  for (const DType dtype : kFloats) {
    for (int i = 0; i < 3; ++i) {
      // Three outputs along the first axis, of which the middle one reads the input.
      ConvCase conv = cases.Conv(dtype, 2 + i % 2, 1 + i, 3, 2);
      conv.stride[0] = conv.pad_before[0] = conv.pad_after[0] = int64_t{1} << 33;
      conv.x[2] += 7;
      EXPECT_TRUE(ConvMatchesReference(backend(), conv, "direct"));
    }
  }
}

// The tuned kernels keep pixels in 32 bits.
TEST_F(ConvTest, TunedKernelsTakeTheLargestModestSteps) {
  constexpr int64_t kStep = 1 << 16;
  EXPECT_TRUE(ConvMatchesReference(
      backend(), ConvCase{kFloat32, {1, 5, 4, 3}, {5, 1, 3, 3}}.Steps(kStep, 2 * kStep, kStep),
      "depthwise"));
  for (const DType dtype : kNarrowFloats) {
    EXPECT_TRUE(ConvMatchesReference(
        backend(), ConvCase{dtype, {1, 2, 4, 3}, {5, 2, 3, 3}}.Steps(kStep, 2 * kStep, kStep), ""));
  }
}

struct KernelCase {
  std::string_view kernel;
  ConvCase conv;
};

std::vector<KernelCase> OneOfEachKernel() {
  const Epilogue bias{.bias = true};
  return {{"cuDNN", {kFloat16, {2, 8, 6, 7}, {8, 8, 3, 3}, bias, true}},
          {"cuDNN", {kFloat32, {2, 8, 6, 7}, {8, 4, 3, 3}, bias}},
          {"depthwise", {kFloat32, {2, 8, 6, 7}, {8, 1, 3, 3}, bias}},
          {"depthwise", {kFloat16, {2, 8, 6, 7}, {8, 1, 3, 3}, bias, true}},
          {"few channels", {kFloat32, {2, 3, 6, 7}, {5, 3, 3, 3}, bias}},
          {"tensor-core", {kFloat16, {2, 3, 6, 7}, {5, 3, 3, 3}, bias}}};
}

// Taps that only pad a kernel's loops must not meet the input: zero times infinity is NaN.
TEST_F(ConvTest, InfinityReachesOnlyTheOutputsThatReadIt) {
  for (const auto& [kernel, conv] : OneOfEachKernel()) {
    std::vector<double> values = RandomTensor({conv.dtype, conv.x}, 7).ToValues();
    values[2 * conv.x[3] + 2] = INFINITY;
    TestGraph graph;
    const Value x = graph.Feed(Tensor::FromValues({conv.dtype, conv.x}, values).value());
    const Value y = conv.AddConv(graph, {x, graph.RandomConstant({conv.dtype, conv.weight})});
    EXPECT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(conv.dtype, 72), kernel));
  }
}

TEST_F(ConvTest, OurKernelsMultiplyThePadding) {
  for (const auto& [conv, kernel] :
       {std::pair{ConvCase{kFloat32, {1, 6, 4, 5}, {6, 1, 2, 2}}.Steps(1, 1), "depthwise"},
        {ConvCase{kFloat32, {1, 6, 4, 5}, {6, 1, 3, 3}}.Steps(1, 1), "depthwise"},
        {ConvCase{kFloat32, {1, 6, 4, 5}, {2, 6, 3, 3}}.Steps(70'000, 1), "direct"}}) {
    TestGraph graph;
    const TensorType type{kFloat32, conv.weight};
    const Value weight = graph.Constant(type, std::vector<double>(type.element_count(), INFINITY));
    const Value y = conv.AddConv(graph, {graph.Full({kFloat32, conv.x}, 1), weight});
    EXPECT_TRUE(MatchesReference(backend(), graph, y, {}, kernel));
  }
}

TEST_F(ConvTest, TakesMisalignedAndBroadcastViews) {
  for (const auto& [kernel, conv] : OneOfEachKernel()) {
    TestGraph graph;
    const auto misaligned = [&](const Dims& shape) {
      const Value flat = graph.RandomInput({conv.dtype, {Product(shape) + 1}});
      return graph.Reshape(graph.Slice(flat, 0, 1, Product(shape)), shape);
    };
    const Dims& size = conv.x;
    const Value x = conv.channels_last
                        ? graph.MoveAxis(misaligned({size[0], size[2], size[3], size[1]}), 3, 1)
                        : misaligned(size);
    const Value residual = graph.Broadcast(misaligned({1, 1, 4, 5}), conv.output().shape);
    const Value y =
        graph.Conv({conv.window(), conv.groups(), {.bias = true, .residual = true}},
                   {x, misaligned(conv.weight), misaligned({conv.weight[0]}), residual});
    EXPECT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(conv.dtype, 72), kernel));

    const Value repeated = graph.Broadcast(misaligned({size[0], 1, 1, size[3]}), size);
    EXPECT_TRUE(MatchesReference(backend(), graph,
                                 conv.AddConv(graph, {repeated, misaligned(conv.weight)}),
                                 ToleranceFor(conv.dtype, 72), kernel));
  }
}

}  // namespace
}  // namespace opserve::testing
