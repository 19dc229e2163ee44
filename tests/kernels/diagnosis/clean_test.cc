// A correct back end raises no alarm, however awkward the numbers are.

#include <algorithm>
#include <cmath>

#include "tests/kernels/diagnosis/fixture.h"
#include "tests/support/awkward_values.h"

namespace opserve::testing {
namespace {

using enum diagnosis::Verdict;
using diagnosis::Comparison;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const RunOptions kCpu{.backend = "cpu"};
const RunOptions kHalf{.backend = "cpu", .precision = Precision::kForceFp16};

// Standard normal values, after `change(value, offset)`.
Tensor Changed(const TensorType& type, const std::function<double(double, int64_t)>& change) {
  std::vector<double> values = RandomTensor(type, 7).ToValues();
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = change(values[i], i);
  return Literal(type, values);
}

Tensor Full(const TensorType& type, double value) {
  return Changed(type, [=](double, int64_t) { return value; });
}

TEST_F(DiagnosisTest, SumsThatCancelOrDriftAreClean) {
  constexpr int64_t kTerms = 8192;
  const auto up_then_down = [](double value, int64_t i) {
    return (i % kTerms < kTerms / 2 ? 1000 : -1000) + value;
  };
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kBFloat16}) {
    const TensorType rows{dtype, {3, kTerms}};
    for (const Tensor& terms : {Changed(rows, up_then_down), Full(rows, 0.1)}) {
      TestNetwork net;
      const std::string x = net.Feed(terms);
      net.spec.outputs = {
          net.Op("ReduceSum", {x}), net.Op("ReduceMean", {x}, {{"axis", Number(1)}}),
          net.Op("MatMul", {x, net.Parameter(Full({dtype, {kTerms, 20}}, 0.3))}),
          net.Op("onnx.CumSum", {x, net.Parameter(Literal({DType::kInt64, {}}, {1}))})};
      EXPECT_THAT(Findings(Compare(net, kCpu)), IsEmpty()) << NameOf(dtype);
    }
  }
}

TEST_F(DiagnosisTest, APartialSumThatMayOverflowFloat64IsClean) {
  const TensorType rows{DType::kFloat64, {8, 64}};
  TestNetwork net;  // The sums overflow in order, and otherwise in a vector's lanes.
  const std::string x =
      net.Feed(Changed(rows, [](double, int64_t i) { return i % 4 < 2 ? 1e308 : -1e308; }));
  net.spec.outputs = {net.Op("ReduceSum", {x}, {{"axis", Number(1)}}),
                      net.Op("MatMul", {x, net.Parameter(Full({DType::kFloat64, {64, 9}}, 1))})};
  EXPECT_THAT(Findings(Compare(net, kCpu)), IsEmpty());
}

TEST_F(DiagnosisTest, APartialSumThatMayOverflowIsClean) {
  for (const std::string activation : {"Neg", "ReLU"}) {
    TestNetwork net;
    const std::string x =
        net.Feed(Changed(Float32({8, 64}), [](double value, int64_t) { return 3e37 * value; }));
    net.Op(activation, {net.Op("MatMul", {x, net.Parameter(Float32({64, 40}))})});
    const Comparison result = Compare(net, kCpu);
    EXPECT_THAT(Findings(result), IsEmpty()) << activation;
    EXPECT_EQ(result.nodes[0].own.error, INFINITY);
  }
}

TEST_F(DiagnosisTest, AnActivationThatMagnifiesTheRoundingOfItsSumIsClean) {
  TestNetwork net;
  const std::string sum =
      net.Op("MatMul", {net.Input(Float32({24, 300})), net.Parameter(Float32({300, 40}))});
  net.Op("onnx.Sin", {net.Op("onnx.Mul", {sum, net.Parameter(Full(Float32({}), 1000))})});
  EXPECT_THAT(Findings(Compare(net, kCpu)), IsEmpty());
}

TEST_F(DiagnosisTest, ANormOfValuesFarFromZeroIsClean) {
  TestNetwork net;
  const std::string x =
      net.Feed(Changed(Float32({40, 768}), [](double value, int64_t) { return 3000 + value; }));
  net.Op("onnx.LayerNormalization", {x, net.Parameter(Float32({768}))});
  const Comparison result = Compare(net, kCpu);
  EXPECT_THAT(Findings(result), IsEmpty());
  EXPECT_THAT(Verdicts(result), ElementsAre(kOk));
}

TEST_F(DiagnosisTest, AFusedChainThatMagnifiesAnApproximationIsClean) {
  TestNetwork net;
  const std::string x =
      net.Feed(Changed(Float32({5000}), [](double value, int64_t) { return value / 100; }));
  const std::string small = net.Op("Sub", {net.Op("Sigmoid", {x}), net.Parameter(Floats({0.5}))});
  const std::string scaled = net.Op("Mul", {small, net.Parameter(Floats({1e7}))});
  net.Op("onnx.Floor", {scaled});
  const Comparison result = Compare(net, kCpu);
  EXPECT_THAT(Findings(result), IsEmpty());
  EXPECT_GT(result.outputs.at(0).error, 0);
}

TEST_F(DiagnosisTest, FunctionsAreCleanOverTheirWholeRange) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kFloat64}) {
    TestNetwork net;
    const std::string x = net.Feed(Changed(
        {dtype, {3000}}, [](double value, int64_t i) { return std::ldexp(value, i % 30 - 20); }));
    for (const std::string op : {"Exp", "Log", "Tanh", "Sigmoid", "Gelu", "Erf", "Sin", "Cos",
                                 "Sqrt", "HardSwish", "Softplus", "Elu", "Softmax"}) {
      net.spec.outputs.push_back(net.Op("onnx." + op, {x}));
    }
    net.spec.outputs.push_back(net.Op("onnx.Pow", {x, net.Input({dtype, {3000}})}));
    EXPECT_THAT(Findings(Compare(net, kCpu)), IsEmpty()) << NameOf(dtype);
  }
}

TEST_F(DiagnosisTest, GuardedWinogradIsClean) {
  const TensorType image = Float32({1, 40, 28, 28});
  const auto far_from_zero = [](double value, int64_t) { return 100 + value; };
  // Most windows hold only cells that are as small as the guard admits beside the full ones.
  const auto uneven = [](double value, int64_t i) {
    const bool is_full = i % 28 % 4 == 0 && i / 28 % 28 % 4 == 0;
    return is_full ? std::clamp(value, -1.0, 1.0) : i < 784 && i % 28 % 3 == 0 ? 0.07 : 0;
  };
  std::vector inputs{RandomTensor(image, 1), Changed(image, far_from_zero), Changed(image, uneven)};
  for (const Awkward kind : kAllAwkward) inputs.push_back(AwkwardTensor(image, kind, 1));
  for (const Tensor& x : inputs) {
    TestNetwork net;
    net.Op("ReLU", {net.Op("Conv2D", {net.Feed(x), net.Parameter(Float32({40, 40, 3, 3}))})});
    const Comparison result = Compare(net, kCpu);
    EXPECT_THAT(result.nodes[0].kernels, Contains(HasSubstr("Winograd")));
    EXPECT_THAT(Findings(result), IsEmpty());
  }
}

TEST_F(DiagnosisTest, NanAndValuesOutOfRangeGiveWhatTheReferenceDoes) {
  TestNetwork net;
  const std::string x =
      net.Feed(Literal(Float32({1, 1, 2, 4}), {NAN, 1, INFINITY, 3e9, 2, NAN, -INFINITY, -3e9}));
  net.spec.outputs = {net.Op("ReLU", {x}), net.Op("MaxPool", {x}, {{"kernel_size", Number(2)}}),
                      net.Op("Cast", {x}, {{"dtype", Text("int32")}}), net.Op("Log", {x})};
  const Comparison result = Compare(net, kCpu);
  EXPECT_THAT(Findings(result), IsEmpty());
  EXPECT_THAT(Verdicts(result), Each(kOk));
  EXPECT_EQ(result.first_non_finite_in_reference, "v0");
}

TEST_F(DiagnosisTest, ACastOfAnInfiniteConstantIsClean) {
  TestNetwork net;  // As in the position buckets of T5, which then discard this one.
  net.Op("onnx.Cast", {net.Op("onnx.Log", {net.Parameter(Floats({0, 8}))})},
         {{"to", Text("int64")}});
  for (const std::string backend : {"cpu", "fake"})
    EXPECT_THAT(Findings(Compare(net, {backend})), IsEmpty());
}

TEST_F(DiagnosisTest, ATieThatFloat16MakesIsSensitiveAndNotGuilty) {
  TestNetwork net;
  const std::string best = net.Op("onnx.ArgMax", {net.Feed(Floats({1, 1.0001, 0}))});
  net.Op("onnx.Gather", {net.Parameter(Floats({10, 20, 30})), best});
  const Comparison result = Compare(net, kHalf);
  EXPECT_THAT(Findings(result), IsEmpty());
  EXPECT_THAT(Verdicts(result), ElementsAre(kSensitive, kOk));
  EXPECT_EQ(result.nodes[0].own.error, 1);
  EXPECT_EQ(result.outputs.at(0).error, 0.5);
}

TEST_F(DiagnosisTest, AWideResultOfNarrowedInputsIsClean) {
  TestNetwork net;
  net.Op("Add", {net.Input(Float32({50})), net.Input({DType::kFloat64, {50}})});
  EXPECT_THAT(Verdicts(Compare(net, kHalf)), ElementsAre(kOk));
}

TEST_F(DiagnosisTest, ArithmeticOnShapesIsNotNarrowed) {
  TestNetwork net;  // 70,001 is more than float16 holds.
  const std::string x = net.Input(Float32({2, 70001}));
  net.spec.inputs[0].type.shape = {70001};
  const std::string size =
      net.Op("onnx.Cast", {net.Op("onnx.Shape", {x})}, {{"to", Text("float32")}});
  net.Op("onnx.Reshape", {x, net.Op("onnx.Cast", {size}, {{"to", Text("int64")}})});
  const Comparison result =
      Compare(net, {.backend = "cpu", .precision = Precision::kForceFp16, .vmap = Vmap{{0}, {1}}});
  EXPECT_THAT(Verdicts(result), ElementsAre(kOk, kOk, kOk, kOk));
  EXPECT_THAT(result.outputs.at(0).type.shape, ElementsAre(70001, 2));
  EXPECT_LT(result.outputs.at(0).error, 0x1p-11);
}

TEST_F(DiagnosisTest, ValuesThatNoOutputNeedsAreLeftOut) {
  TestNetwork net;
  const std::string x = net.Feed(Floats({1, 2, 300}));
  net.Op("Square", {x});
  net.spec.nodes.push_back({"onnx.Split", {x}, {"a", "b", "c"}});
  net.spec.outputs = {"c", "a", x};
  const Comparison result = Compare(net, kHalf);
  EXPECT_THAT(Findings(result), IsEmpty());
  ASSERT_EQ(result.nodes.size(), 2);
  EXPECT_EQ(result.nodes[0].output + result.nodes[1].output, "ac");
}

TEST_F(DiagnosisTest, StagesAndFallbacksOnAnAcceleratorAreClean) {
  fake_.declines = [](const Primitive& primitive) { return Is<prim::MatMul>(primitive); };
  TestNetwork net;  // The product's second operand is computed, so it is packed in each run.
  const std::string x = net.Input(Float32({40, 40}));
  const std::string y = net.Op("ReLU", {net.Op("MatMul", {x, net.Op("Tanh", {x})})});
  net.Op("onnx.Gather", {y, net.Op("onnx.NonZero", {y})});
  const Comparison result = Compare(net, {.backend = "fake"});
  EXPECT_THAT(Findings(result), IsEmpty());
  EXPECT_THAT(Verdicts(result), Each(kOk));
  EXPECT_FALSE(result.plan->earlier_stages.empty());
}

TEST_F(DiagnosisTest, MemoryDoesNotGrowWithDepthAndIsGivenBack) {
  constexpr int64_t kValueBytes = int64_t{64} * 64 * 4;
  int64_t peak = 0;
  fault_ = {[](const KernelRequest& request) { return Is<prim::MatMul>(request.primitive); },
            [&](float value) {
              peak = std::max(peak, host_.used_bytes());
              return value;
            }};
  TestNetwork net;
  std::string x = net.Input(Float32({64, 64}));
  for (int layer = 0; layer < 100; ++layer) {
    const Tensor weight =
        Changed(Float32({64, 64}), [](double value, int64_t) { return value / 8; });
    const Tensor metered = Tensor::FromValues(weight.type(), weight.ToValues(), host_).value();
    x = net.Op("Tanh", {net.Op("MatMul", {x, net.Parameter(metered)})});
  }
  const auto network = net.Create().value();
  ASSERT_OK(engine().Run(*network, net.inputs, {"faulty"}));
  const int64_t peak_of_run = peak, at_rest = host_.used_bytes();
  EXPECT_THAT(Findings(Compare(net, {"faulty"})), IsEmpty());
  EXPECT_LT(peak, peak_of_run + 16 * kValueBytes);
  EXPECT_EQ(host_.used_bytes(), at_rest);
}

}  // namespace
}  // namespace opserve::testing
