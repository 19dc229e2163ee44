// The gradients of convolutions and pools, and batch-norm training.
#include "kernels/ops/lib/backward.h"

#include <gmock/gmock.h>

#include <cmath>

#include "kernels/ops/lib/norm.h"
#include "kernels/reference/backend.h"
#include "kernels/runtime/step_work.h"
#include "tests/kernels/cpu/backward_cases.h"
#include "tests/kernels/cpu/cpu_test.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {
namespace {

using enum ConvGradientCase::Of;
using ops::Expr;
using ::testing::Contains;
using ::testing::HasSubstr;

const Backend& Reference() {
  static const Backend& backend = *reference::CreateBackend(UnmeteredHost()).release();
  return backend;
}

TEST(BodyTest, ConvGradientsFollowTheirDefinitions) { CheckConvGradients(Reference(), 150); }
TEST(BodyTest, PoolGradientsFollowTheirDefinitions) { CheckPoolGradients(Reference(), 300); }

TEST(BodyTest, TheGradientsOfAnEmptyBatchAreZeros) {
  const auto conv = ConvGradientCase::Ordinary(0, 2, 3, {4, 5});
  EXPECT_TRUE(conv.Matches(Reference(), kData));
  EXPECT_TRUE(conv.Matches(Reference(), kFilter));
}

TEST(BodyTest, ALargeWindowTakesFewNodesAndNoLargeValue) {
  constexpr int64_t kSide = 1000;
  for (const prim::Pooling pooling : {prim::Pooling::kMax, prim::Pooling::kAverage}) {
    Builder builder;
    const prim::Pool pool{pooling, {{501, 501}, {1, 1}, {1, 1}, {250, 250}, {250, 250}}};
    const Expr image(builder, builder.Input({DType::kFloat32, {1, 1, kSide, kSide}}));
    const Node node = builder.graph()[ops::PoolBackward(image, image, pool).value()];
    std::get<prim::Composite>(node.primitive).body(builder, node.inputs);
    EXPECT_LT(builder.graph().size(), 500);
    for (const Node& each : builder.graph().nodes) {
      EXPECT_LE(each.type.element_count(), 2 * kSide * kSide);
    }
  }
}

TEST(StepWorkTest, AGradientCountsAsMuchAsItsConvolution) {
  const auto conv = ConvGradientCase::Ordinary(2, 5, 7, {11, 13});
  const std::unique_ptr<Backend> cpu = cpu::CreateBackend(UnmeteredHost(), 1);
  Builder builder;
  const Expr dy(builder, builder.Input(conv.dy_type())), x(builder, builder.Input(conv.x_type()));
  const Expr weight(builder, builder.Input(conv.weight_type()));
  for (const Expr gradient : {ops::ConvBackwardData(dy, weight, conv.image, conv.window, 1),
                              ops::ConvBackwardFilter(dy, x, conv.window, 1)}) {
    const Node& node = builder.graph()[gradient.value()];
    KernelRequest request{.primitive = node.primitive, .output = Layout::RowMajor(node.type)};
    for (const Value input : node.inputs)
      request.inputs.push_back(Layout::RowMajor(builder.type(input)));
    constexpr int64_t kMultiplies = int64_t{2} * 5 * 7 * 11 * 13 * 9;
    EXPECT_TRUE(CheckStepWork(request, *cpu, kMultiplies).ok());
    EXPECT_TRUE(HasReason(CheckStepWork(request, *cpu, kMultiplies - 1), Reason::kLimitExceeded));
  }
}

using BackwardTest = CpuTest;
INSTANTIATE_CPU_TESTS(BackwardTest);

TEST_P(BackwardTest, ConvGradientsFollowTheirDefinitions) { CheckConvGradients(backend(), 30); }
TEST_P(BackwardTest, PoolGradientsFollowTheirDefinitions) { CheckPoolGradients(backend(), 60); }

TEST_P(BackwardTest, StridedGradientsMultiplyNoInsertedZeros) {
  auto conv = ConvGradientCase::Ordinary(2, 16, 24, {13, 10});
  conv.window.stride = {2, 2};
  EXPECT_TRUE(conv.Matches(backend(), kData, "oneDNN"));
  EXPECT_TRUE(conv.Matches(backend(), kFilter, "oneDNN"));
}

TEST_P(BackwardTest, OnlyALargeBatchRepaysTransformingWeightsThatChange) {
  auto conv = ConvGradientCase::Ordinary(2, 40, 40, {24, 24});
  conv.allow_winograd = true;
  for (const int64_t batch : {1, 2}) {
    conv.batch = batch;
    const Tensor dy = RandomTensor(conv.dy_type(), 1), weight = RandomTensor(conv.weight_type(), 2);
    ASSERT_OK_AND_ASSIGN(const GraphRun run, conv.Run(backend(), kData, dy, weight));
    EXPECT_THAT(run.kernels, Contains(HasSubstr("Winograd 3x3")).Times(batch - 1));
    EXPECT_TRUE(TensorsMatch(run.outputs[0], conv.Expected(kData, dy, weight), {.atol = 5e-4}));
  }
}

// With several chunks of tiles, and with blocks and tiles that are not whole.
class FilterGradientTest : public CpuTest {
 protected:
  FilterGradientTest() { conv_.allow_winograd = true; }

  Tensor Got() const {
    const GraphRun run = conv_.Run(backend(), kFilter, Dy(), X()).value();
    EXPECT_THAT(run.kernels, Contains(HasSubstr("Winograd")));
    return run.outputs[0];
  }
  Tensor Wanted() const { return conv_.Expected(kFilter, Dy(), X()); }

  Tensor Dy() const { return TensorOf(conv_.dy_type(), dy_); }
  Tensor X() const { return TensorOf(conv_.x_type(), x_); }

  static constexpr int64_t kPixels = int64_t{19} * 23;
  static constexpr Tolerance kRounding{.rtol = 1e-5, .atol = 1e-3};

  ConvGradientCase conv_ = ConvGradientCase::Ordinary(4, 29, 59, {19, 23});
  std::vector<double> dy_ = RandomTensor(conv_.dy_type(), 1).ToValues();
  std::vector<double> x_ = RandomTensor(conv_.x_type(), 2).ToValues();
};
INSTANTIATE_CPU_TESTS(FilterGradientTest);

TEST_P(FilterGradientTest, OrdinaryValuesTakeWinogradsMethod) {
  const Tensor got = Got();
  EXPECT_TRUE(TensorsMatch(got, Wanted(), kRounding));
  conv_.allow_winograd = false;
  EXPECT_FALSE(TensorsMatch(got, conv_.Run(backend(), kFilter, Dy(), X())->outputs[0], {}));
}

TEST_P(FilterGradientTest, PaddingMayBeUneven) {
  conv_ = ConvGradientCase::Ordinary(3, 60, 31, {16, 17});
  conv_.window.pad_before = {0, 2};
  conv_.window.pad_after = {2, 0};
  conv_.allow_winograd = true;
  dy_ = RandomTensor(conv_.dy_type(), 1).ToValues();
  x_ = RandomTensor(conv_.x_type(), 2).ToValues();
  EXPECT_TRUE(TensorsMatch(Got(), Wanted(), kRounding));
}

TEST_P(FilterGradientTest, SumsOfSmallIntegersAreExact) {
  for (double& value : dy_) value = std::abs(std::round(3 * value));
  for (double& value : x_) value = std::abs(std::round(3 * value));
  EXPECT_TRUE(TensorsMatch(Got(), Wanted(), {}));
}

// A corner of x meets only four taps.
TEST_P(FilterGradientTest, AnOutlierReachesOnlyItsOwnTaps) {
  for (const double outlier : {1.2345e20, double{INFINITY}, double{NAN}}) {
    x_[5 * kPixels] = outlier;
    EXPECT_TRUE(TensorsMatch(Got(), Wanted(), {.rtol = 1e-3, .atol = 1e-3})) << outlier;
  }
}

TEST_P(FilterGradientTest, ATapThatMeetsOnlyZerosIsZero) {
  for (const double scale : {1.0, 1e-25}) {
    for (int64_t image = 0; image < conv_.batch; ++image) {
      const auto channel = std::span(x_).subspan(image * conv_.in_channels * kPixels, kPixels);
      std::ranges::fill(channel.subspan(23), 0);
      for (double& value : channel) value *= scale;
    }
    const std::vector<double> got = Got().ToValues();
    for (int64_t filter = 0; filter < conv_.out_channels; ++filter) {
      for (int64_t tap = 0; tap < 9; ++tap) {
        EXPECT_EQ(got[filter * conv_.in_channels * 9 + tap] == 0, tap >= 6) << scale;
      }
    }
  }
}

// The values are those of PyTorch 2.13's batch_norm in float64.
TEST_P(BackwardTest, BatchNormTrains) {
  TestGraph graph;
  const auto feed = [&](Dims shape, const std::vector<double>& values) {
    return Expr(graph, graph.Feed(TensorOf({DType::kFloat32, std::move(shape)}, values)));
  };
  const Expr x = feed({2, 2, 2}, {1, 2, -3, 5, 4, 9, 0, 2}), scale = feed({2}, {2, -0.5});
  const Expr dy = feed({2, 2, 2}, {1, -2, 0.5, 3, 0, 4, -1, 2});
  const auto [y, mean, variance] = ops::BatchNormTraining(x, 1, scale, feed({2}, {1, 3}), 0.5);
  const auto gradients = ops::BatchNormBackward(dy, x, 1, scale, mean, variance, 0.5);
  ASSERT_OK_AND_ASSIGN(const GraphRun run,
                       RunGraph(backend(), graph,
                                ops::ValuesOf(ops::Exprs{y, mean, variance, gradients.x,
                                                         gradients.scale, gradients.bias})));
  const std::vector<std::vector<double>> wanted = {
      {-0.8973666, -0.2649111, 3.666667, 2.333333, 1, 4.162278, 3.166667, 2.833333},
      {4, 1},
      {9.5, 8.5},
      {1.154231, -1.075174, -0.1365741, -0.07175926, -0.4743416, 0.3952847, 0.2939815, -0.08564815},
      {6.640783, 4.333333},
      {3, 4.5}};
  for (size_t i = 0; i < wanted.size(); ++i) {
    EXPECT_TRUE(
        TensorsMatch(run.outputs[i], TensorOf(run.outputs[i].type(), wanted[i]), {.atol = 1e-5}))
        << "output " << i;
  }
}

TEST_P(BackwardTest, BatchNormOfEqualValuesGivesExactlyTheBias) {
  TestGraph graph;
  const TensorType type{DType::kFloat32, {7, 1, 11}};
  const Expr x(graph, graph.Feed(TensorOf(type, std::vector(type.element_count(), 1.2345e30))));
  const Expr bias = ops::Full(graph, {DType::kFloat32, {1}}, 0.25);
  const Expr y = ops::BatchNormTraining(x, 1, bias, bias, 1e-5).y;
  ASSERT_OK_AND_ASSIGN(const GraphRun run, RunGraph(backend(), graph, {y.value()}));
  EXPECT_THAT(run.outputs[0].ToValues(), ::testing::Each(0.25));
}

}  // namespace
}  // namespace opserve::testing
