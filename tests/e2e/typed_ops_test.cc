// The typed functions, layers, transforms and matchers of the C++ client, on a real server.

#include <cmath>

#include "opserve/nn.h"
#include "opserve/ops.h"
#include "opserve/testing.h"
#include "tests/client/lib/testing.h"

namespace opserve::client {
namespace {

using enum DType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using TypedOpsTest = OpTest;

Tensor Cube(const Tensor& x) { return x * x * x; }
Tensor Dot(const Tensor& w, const Tensor& x) { return ops::ReduceSum(w * x); }

TEST_F(TypedOpsTest, NumbersTakeTheDTypeBesideThem) {
  const Tensor halves = Floats({2}, {1, 2}, kFloat16), bytes = Floats({2}, {1, 7}, kUint8);
  EXPECT_THAT(1 - halves / 4.0, IsClose(Array::FromDoubles({kFloat16, {2}}, {0.75, 0.5})));
  EXPECT_THAT(bytes / 2, IsClose(Array::FromDoubles({kUint8, {2}}, {0, 3})));
  EXPECT_THAT(bytes * 0.5, IsClose(Array::FromDoubles({kFloat32, {2}}, {0.5, 3.5})));
  EXPECT_THAT((bytes > 1) + 1, IsClose(Array::FromDoubles({kInt64, {2}}, {1, 2})));
  EXPECT_THAT(ops::Gather(-halves, 1), IsClose(Array::FromDoubles({kFloat16}, {-2})));
  constexpr int64_t kOdd = (int64_t{1} << 53) + 1;
  const Array sum = (Floats({}, {0}, kInt64) + kOdd).Download();
  EXPECT_THAT(sum.values<int64_t>(), ElementsAre(kOdd));
}

TEST_F(TypedOpsTest, NumbersKeepAllTheirDigits) {
  constexpr uint64_t kLarge = (uint64_t{1} << 63) + 1;
  const Array sum = (Floats({}, {2}, kUint64) + kLarge).Download();
  EXPECT_THAT(sum.values<uint64_t>(), ElementsAre(kLarge + 2));
  EXPECT_THAT(Floats({1}, {0x1p63}) / kLarge, IsClose({1}));
  const auto stepped = [&](DType dtype) {
    return ops::ApplyGradientDescent(Floats({1}, {0}, dtype), 0.1, Floats({1}, {-1}, dtype));
  };
  EXPECT_THAT(stepped(kFloat64).Download().ToDoubles(), ElementsAre(0.1));
  EXPECT_THAT(stepped(kFloat32).Download().ToDoubles(), ElementsAre(0.1F));
}

TEST_F(TypedOpsTest, IntegersAreCloseOnlyIfEqual) {
  EXPECT_THAT(Floats({1}, {1000005}, kInt32), Not(IsClose({1000000})));
  EXPECT_THAT(Floats({1}, {1000005}), IsClose({1000000}));
}

TEST_F(TypedOpsTest, BatchNormKeepsItsStatisticsThroughAFailedCall) {
  nn::BatchNorm norm(1);
  norm.training = true;
  norm(Floats({2, 1}, {1, 3}));
  EXPECT_THROW(norm(Floats({1, 2}, {1, 3})), Error);
  const auto mapped = ops::Vmap([&](const Tensor& x) { return norm(x); });
  EXPECT_THROW(mapped(Floats({1, 2, 1}, {1, 3})), Error);
  EXPECT_THAT(norm.moving_mean, IsClose({0.2}));
}

TEST_F(TypedOpsTest, OutputsComeAsTheSchemaCountsThem) {
  const Tensor x = Floats({1, 4}, {1, 3, 5, 7});
  EXPECT_THAT(ops::Split(x, {.axis = 1, .output_num = 2}),
              ElementsAre(IsClose({1, 3}), IsClose({5, 7})));
  const auto [y, mean, variance] = ops::LayerNorm<3>(x, Filled({4}, "one"), Filled({4}, "zero"));
  EXPECT_THAT(mean, IsClose({4}));
  EXPECT_THAT(variance, IsClose({5}));
  EXPECT_THAT(ops::onnx::Reshape(ops::Cast(x, kInt8), {2, -1}), HasType(kInt8, {2, 2}));
  EXPECT_THAT(ops::onnx::Clip(x, std::nullopt, 4), IsClose({1, 3, 4, 4}));
}

TEST_F(TypedOpsTest, AScopeGivesTheClientAndTheOptions) {
  const Array x({1}, std::vector<float>{-1});
  {
    const Scope scope({.backend = "reference"});
    EXPECT_EQ(ops::Abs(x).Wait().backend, "reference");
  }
  EXPECT_NE(ops::Abs(x).Wait().backend, "reference");
  std::thread([&] {
    EXPECT_THAT(ErrorOf([&] { ops::Abs(x); }), FailsWith("INVALID_REQUEST", "Scope"));
  }).join();
}

TEST_F(TypedOpsTest, MatchersSayWhatDiffers) {
  const Tensor x = Floats({2}, {1, NAN});
  EXPECT_THAT(x, IsClose({1, NAN}));
  EXPECT_THAT(x, Not(IsClose({1, 2})));
  EXPECT_THAT(x, Not(IsClose({1})));
  EXPECT_THAT(x, Not(IsClose(Floats({2}, {1, NAN}, kFloat64))));
  EXPECT_THAT(x, Not(HasShape({1, 2})));
  ::testing::StringMatchResultListener why;
  EXPECT_FALSE(::testing::ExplainMatchResult(IsClose({1.5, NAN}), x, &why));
  EXPECT_THAT(why.str(), HasSubstr("1.5"));
}

TEST_F(TypedOpsTest, GradNestsToAnyOrder) {
  const Tensor x = Floats({2}, {2, -3});
  EXPECT_THAT(ops::Grad(Cube)(x), IsClose({12, 27}));
  EXPECT_THAT(ops::Grad(ops::Grad(Cube))(x), IsClose({12, -18}));
  EXPECT_THAT(ops::Grad(ops::Grad(ops::Grad(Cube)))(x), IsClose({6, 6}));
}

TEST_F(TypedOpsTest, GradFollowsOnlyItsOwnInput) {
  const Tensor x = Floats({2}, {2, -3});
  EXPECT_THAT(ops::Grad(Dot, 1)(x, x), IsClose({2, -3}));
  EXPECT_THAT(ops::Grad([&](const Tensor&) { return -x; })(x), IsClose({0, 0}));
  EXPECT_THAT(ops::Grad([](const Tensor& a) { return a * ops::StopGradient(a); })(x),
              IsClose({2, -3}));
  EXPECT_THAT(ops::Grad([](const Tensor& a) { return a * ops::Cast(a > 0, kFloat32); })(x),
              IsClose({1, 0}));
}

TEST_F(TypedOpsTest, GradAndVmapNestEitherWay) {
  const Tensor w = Floats({2}, {1, 10}), batch = Floats({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(ops::Vmap(ops::Grad(Dot), {std::nullopt, 1})(w, batch), IsClose({1, 4, 2, 5, 3, 6}));
  EXPECT_THAT(ops::Grad(ops::Vmap(Dot, {std::nullopt, 1}))(w, batch), IsClose({6, 15}));
  EXPECT_THAT(ops::Grad(ops::Vmap(Dot, {std::nullopt, 1}), 1)(w, batch),
              IsClose({1, 1, 1, 10, 10, 10}));
  const auto outer_product = ops::Vmap(ops::Vmap(Dot, {std::nullopt, 0}), {0, std::nullopt}, 1);
  EXPECT_THAT(outer_product(w, Floats({3}, {1, 2, 3})), IsClose({1, 10, 2, 20, 3, 30}));
}

TEST_F(TypedOpsTest, GradRefusesWhatItCannotFollow) {
  NetworkBuilder builder;
  builder.Output(builder.Op("Neg", {builder.Input("x", {kFloat32, {1}})}, {}, "y"));
  const Network network = client().Build(builder);
  const auto through = [&](const Tensor& x) { return network.RunResident({{"x", x}}).at("y"); };
  EXPECT_THAT(ErrorOf([&] { ops::Grad(through)(Floats({1}, {1})); }),
              FailsWith("INVALID_REQUEST", "gradient"));
  EXPECT_THAT(ErrorOf([&] { ops::Grad(Cube)(Floats({1}, {1}, kInt32)); }),
              FailsWith("DTYPE_MISMATCH", "float"));
}

TEST_F(TypedOpsTest, GradientDescentFitsALine) {
  const Tensor x = Floats({3, 1}, {-1, 0, 1}), y = Floats({3, 1}, {1, 3, 5});
  nn::Dense line(1, 1);
  const std::vector<Tensor*> parameters = nn::ParametersOf(line);
  for (int step = 0; step < 30; ++step) {
    const auto [loss, gradients] =
        ops::ValueAndGrad([&] { return ops::ReduceMean(ops::Square(line(x) - y)); }, parameters);
    for (size_t i = 0; i < parameters.size(); ++i) *parameters[i] -= 0.5 * gradients[i];
  }
  EXPECT_THAT(line.weight, IsClose({2}));
  EXPECT_THAT(line.bias.value(), IsClose({3}));
}

TEST_F(TypedOpsTest, LayersComputeTheirFormulas) {
  nn::BatchNorm norm(1);
  norm.training = true;
  EXPECT_THAT(norm(Floats({2, 1}, {1, 5})), IsClose({-1, 1}));
  EXPECT_THAT(norm.moving_mean, IsClose({0.3}));
  EXPECT_THAT(norm.moving_variance, IsClose({0.9 + 0.1 * 8}));
  EXPECT_THAT(nn::LayerNorm(2)(Floats({1, 1, 2}, {1, 5})), IsClose({-1, 1}));
  EXPECT_THAT(nn::Embedding(3, 2, "arange")({2, 0}), IsClose({4, 5, 0, 1}));
  EXPECT_THAT(nn::Dense(4, 4).weight, Not(IsClose(nn::Dense(4, 4).weight)));
  EXPECT_THAT(ErrorOf([&] { nn::Dense(2, 3, {.weight_init = Filled({2, 3}, "one")}); }),
              FailsWith("SHAPE_MISMATCH", "float32[3,2]"));
}

}  // namespace
}  // namespace opserve::client
