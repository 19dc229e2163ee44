#include <cmath>

#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {
namespace {

using ::testing::ElementsAre;
using FusionTest = EngineTest;

std::string BatchNorm(TestNetwork& net, const std::string& x, int64_t channels) {
  const TensorType vector = Float32({channels});
  const auto full = [&](double value) {
    return net.Parameter(Literal(vector, std::vector<double>(channels, value)));
  };
  return net.Op("BatchNorm", {x, full(0.9), net.Parameter(vector), net.Parameter(vector), full(2)});
}

TEST_F(FusionTest, AResidualBlockIsOneStep) {
  TestNetwork net;
  const auto x = net.Input(Float32({2, 13, 9, 7}));
  const auto conv =
      net.Op("Conv2D", {x, net.Parameter(Float32({13, 13, 3, 3}))}, {{"pad_mode", Text("same")}});
  net.Op("ReLU", {net.Op("Add", {x, BatchNorm(net, conv, 13)})});
  EXPECT_THAT(StepNames(net), ElementsAre("Conv+Bias+Add+Relu"));
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

TEST_F(FusionTest, AOneDimensionalConvolutionTakesTheSameEpilogues) {
  const auto conv = [](TestNetwork& net, const std::string& x) {
    return net.Op("onnx.Conv", {x, net.Parameter(Float32({13, 13, 3}))}, {{"pads", List({1, 1})}});
  };
  TestNetwork net;
  const auto x = net.Input(Float32({2, 13, 9}));
  const auto scale = net.Parameter(Literal(Float32({13, 1}), std::vector<double>(13, 0.7)));
  const auto scaled = net.Op("Mul", {conv(net, x), scale});
  const auto shifted = net.Op("Add", {scaled, net.Parameter(Float32({13, 1}))});
  const auto block = net.Op("ReLU", {net.Op("Add", {x, shifted})});
  const auto shared = conv(net, net.Op("onnx.Tanh", {conv(net, block)}));
  net.Op("Add", {shared, conv(net, shared)});
  EXPECT_THAT(StepNames(net), ElementsAre("Conv+Bias+Add+Relu", "Conv+Tanh", "Conv", "Conv+Add"));
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

TEST_F(FusionTest, ADeterminantIsOneStepAndAsExactAsItsBody) {
  for (const int64_t size : {2, 8, 9, 23}) {
    TestNetwork net;
    net.Op("onnx.Det", {net.Input(Float32({5, size, size}))});
    EXPECT_THAT(StepNames(net), ElementsAre("Determinant"));
    EXPECT_TRUE(AgreesWithReference(net, "cpu", {0x1p-23, 0})) << size;
  }
}

TEST_F(FusionTest, AnInstanceNormReadsItsInputTwice) {
  for (const Dims& shape : {Dims{2, 3, 2}, Dims{3, 3, 7, 11}, Dims{1, 3, 70, 71}}) {
    TestNetwork net;
    net.Op("onnx.InstanceNormalization",
           {net.Input(Float32(shape)), net.Input(Float32({3})), net.Input(Float32({3}))});
    EXPECT_THAT(StepNames(net), ElementsAre("RowStatistics", "Sub+Sub+Mul+Mul+Add"));
    EXPECT_TRUE(AgreesWithReference(net, "cpu"));
  }
}

TEST_F(FusionTest, TheDifferencesOfAllPairsAreNeverStored) {
  TestNetwork net;
  net.Op("Vjp", {net.Input(Float32({150, 64})), net.Input(Float32({150 * 149 / 2}))},
         {{"op", Text("Pdist")}, {"op.p", Number(1)}, {"wrt", List({0})}});
  const absl::StatusOr<RunResult> run =
      engine().Run(**net.Create(), net.inputs, {.backend = "cpu"});
  ASSERT_TRUE(run.ok()) << run.status();
  int64_t bytes = 0;
  for (const Stage* stage : run->compiled.Stages()) {
    for (const Arena& arena : stage->arenas) bytes += arena.bytes;
  }
  EXPECT_LT(bytes, Float32({150, 150, 64}).byte_size() / 4);
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

// The second compile finds what the first has read of the weights.
TEST_F(FusionTest, LargeWeightsAreRegroupedByTheirValuesInEveryCompile) {
  const TensorType type = Float32({16, 64, 3, 3});
  const Tensor round = Literal(type, std::vector<double>(type.element_count(), 1));
  const Tensor ordinary = RandomTensor(type, 1);
  for (const int64_t side : {5, 6}) {
    for (const Tensor* weights : {&round, &ordinary}) {
      TestNetwork net;
      const auto conv =
          net.Op("Conv2D", {net.Input(Float32({1, 64, side, side})), net.Parameter(*weights)});
      net.Op("Mul", {conv, net.Parameter(Literal(Float32({16, 1, 1}), std::vector(16, 0.7)))});
      EXPECT_EQ(StepNames(net).size(), weights == &round ? 2 : 1);
      EXPECT_TRUE(AgreesWithReference(net, "cpu"));
    }
  }
}

TEST_F(FusionTest, ExactRegroupsNoConstant) {
  TestNetwork net;
  const auto conv =
      net.Op("Conv2D", {net.Input(Float32({1, 13, 9, 7})), net.Parameter(Float32({13, 13, 3, 3}))});
  net.Op("Add", {BatchNorm(net, conv, 13), net.Parameter(Float32({13, 1, 1}))});
  const auto one_by_one = RunEagerly(net, {.backend = "cpu"});
  EXPECT_TRUE(AllMatch(RunGraph(net, {.backend = "cpu", .exact = true}), one_by_one, {}));
  EXPECT_FALSE(AllMatch(RunGraph(net, {.backend = "cpu"}), one_by_one, {}));
}

TEST_F(FusionTest, AScaleThatCouldTakeATermOutOfRangeStaysApart) {
  for (const double scale : {1.5, -2.0, 1e-4, 0.0}) {
    TestNetwork net;
    const auto conv =
        net.Op("Conv2D", {net.Input(Float32({1, 9, 5, 5})), net.Parameter(Float32({2, 9, 3, 3}))});
    net.Op("Mul", {conv, net.Parameter(Literal(Float32({2, 1, 1}), {0.7, scale}))});
    EXPECT_THAT(StepNames(net), ElementsAre("Conv", "Mul")) << scale;
    EXPECT_TRUE(AgreesWithReference(net, "cpu"));
  }
}

TEST_F(FusionTest, ADenseLayerIsOneStep) {
  TestNetwork net;
  const auto product =
      net.Op("MatMul", {net.Input(Float32({5, 7})), net.Parameter(Float32({7, 5}))});
  net.Op("ReLU6", {net.Op("BiasAdd", {product, net.Parameter(Float32({5}))})});
  EXPECT_THAT(StepNames(net), ElementsAre("MatMul+Bias+Relu6"));
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

TEST_F(FusionTest, HardSwishJoinsAConvolution) {
  TestNetwork net;
  const auto conv =
      net.Op("Conv2D", {net.Input(Float32({1, 11, 9, 7})), net.Parameter(Float32({13, 11, 1, 1}))});
  net.Op("onnx.HardSwish", {conv});
  EXPECT_THAT(StepNames(net), ElementsAre("Conv+HardSwish"));
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

std::string Dense(TestNetwork& net) {
  const auto sum = net.Op("MatMul", {net.Input(Float32({15, 7})), net.Parameter(Float32({7, 37}))});
  return net.Op("BiasAdd", {sum, net.Parameter(Float32({37}))});
}

// `compare` could not bound their errors.
TEST_F(FusionTest, PolesAndSinesStayOutOfEpilogues) {
  for (const std::string op : {"onnx.Reciprocal", "onnx.Sin"}) {
    TestNetwork net;
    net.Op(op, {Dense(net)});
    EXPECT_THAT(StepNames(net), ElementsAre("MatMul+Bias", op == "onnx.Sin" ? "Sin" : "Div"));
  }
}

TEST_F(FusionTest, GeluAsExportersSpellItJoinsAMatMulAndChangesNoBit) {
  TestNetwork net;
  const auto scalar = [&](double value) { return net.Parameter(Literal(Float32({}), {value})); };
  const auto x = Dense(net);
  const auto erf = net.Op("onnx.Erf", {net.Op("onnx.Div", {x, scalar(1.4142135)})});
  const auto doubled = net.Op("onnx.Mul", {x, net.Op("onnx.Add", {erf, scalar(1)})});
  const auto gelu = net.Op("onnx.Mul", {doubled, scalar(0.5)});
  EXPECT_THAT(StepNames(net), ElementsAre("MatMul+Bias+Div+Erf+Add+Mul+Mul"));
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));

  const auto fused = RunGraph(net, {.backend = "cpu"});
  net.spec.outputs = {gelu, x};
  EXPECT_THAT(StepNames(net), ElementsAre("MatMul+Bias", "Div+Erf+Add+Mul+Mul"));
  EXPECT_TRUE(TensorsMatch((*fused)[0], (*RunGraph(net, {.backend = "cpu"}))[0], {}));
}

TEST_F(FusionTest, SiluJoinsAConvolutionUnlessItHas16Bits) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    TestNetwork net;
    const auto x =
        net.Op("Conv2D", {net.Input({dtype, {1, 3, 9, 7}}), net.Parameter({dtype, {5, 3, 3, 3}})});
    net.Op("Mul", {x, net.Op("Sigmoid", {x})});
    const std::vector<std::string> fused = {"Conv+Sigmoid+Mul"}, apart = {"Conv", "Sigmoid+Mul"};
    EXPECT_EQ(StepNames(net), dtype == DType::kFloat32 ? fused : apart);
  }
}

TEST_F(FusionTest, AChainThatAnotherMapContinuesStaysWithThatMap) {
  TestNetwork net;
  const auto x = Dense(net);
  const auto gate = net.Op("Mul", {x, net.Op("Sigmoid", {x})});
  net.Op("Mul", {gate, net.Input(Float32({15, 37}))});
  EXPECT_THAT(StepNames(net), ElementsAre("MatMul+Bias", "Sigmoid+Mul+Mul"));
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

TEST_F(FusionTest, AChainThatIsTooLongForAnEpilogueStaysApart) {
  TestNetwork net;
  auto x = Dense(net);
  for (int i = 0; i < 31; ++i) x = net.Op("Tanh", {x});
  EXPECT_THAT(StepNames(net), ElementsAre("MatMul+Bias", ::testing::StartsWith("Tanh+Tanh")));
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

TEST_F(FusionTest, AValueThatIsAlsoAnOutputIsKept) {
  TestNetwork net;
  const auto conv =
      net.Op("Conv2D", {net.Input(Float32({1, 2, 5, 5})), net.Parameter(Float32({3, 2, 1, 1}))});
  net.spec.outputs = {conv, net.Op("ReLU", {conv})};
  EXPECT_THAT(StepNames(net), ElementsAre("Conv", "Relu"));
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

TEST_F(FusionTest, ADiamondComputesItsTopOnce) {
  TestNetwork net;
  const auto top = net.Op("Exp", {net.Input(Float32({33}))});
  net.Op("Mul", {top, net.Op("Sigmoid", {top})});
  EXPECT_THAT(StepNames(net), ElementsAre("Exp+Sigmoid+Mul"));
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

TEST_F(FusionTest, CommonSubexpressionsMergeAndOnlyCheapWorkIsRepeated) {
  for (const std::string shared : {"Neg", "Exp"}) {
    TestNetwork net;
    const auto x = net.Input(Float32({4, 9}));
    net.spec.outputs = {net.Op("ReduceSum", {net.Op(shared, {x})}),
                        net.Op("ReduceMin", {net.Op(shared, {x})})};
    const std::vector<std::string> repeated = {"Neg+ReduceSum", "Neg+ReduceMin"};
    const std::vector<std::string> stored = {"Exp", "ReduceSum", "ReduceMin"};
    EXPECT_EQ(StepNames(net), shared == "Neg" ? repeated : stored);
    EXPECT_TRUE(AgreesWithReference(net, "cpu"));
  }
}

TEST_F(FusionTest, ALongChainIsCutAtTheProgramLimitAndSharesTwoBuffers) {
  TestNetwork net;
  auto x = net.Input(Float32({64}));
  for (int i = 0; i < 31 * 10; ++i) x = net.Op(i % 2 == 0 ? "Tanh" : "Neg", {x});
  ASSERT_OK_AND_ASSIGN(const RunResult result,
                       engine().Run(**net.Create(), net.inputs, {.backend = "fake"}));
  EXPECT_EQ(result.compiled.plan->steps.size(), 10);
  EXPECT_EQ(result.compiled.plan->arenas.at(0).bytes, 2 * 64 * 4);
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

TEST_F(FusionTest, FusingHidesNoOverflow) {
  TestNetwork net;
  net.Op("Sqrt", {net.Op("Square", {net.Feed(Literal(Float32({2}), {300, 3}))})});
  ASSERT_OK_AND_ASSIGN(const auto y,
                       RunGraph(net, {.backend = "cpu", .precision = Precision::kForceFp16}));
  EXPECT_THAT(y[0].ToValues(), ElementsAre(INFINITY, 3));
}

TEST_F(FusionTest, ALargeIntegerConstantStaysExact) {
  const Tensor large = Tensor::Allocate({DType::kInt64, {}}).value();
  large.elements<int64_t>()[0] = (int64_t{1} << 60) + 1;
  TestNetwork net;
  net.Op("Add", {net.Feed(Literal({DType::kInt64, {1}}, {2})), net.Parameter(large)});
  ASSERT_OK_AND_ASSIGN(const auto y, RunGraph(net, {.backend = "cpu"}));
  EXPECT_EQ(y[0].elements<int64_t>()[0], (int64_t{1} << 60) + 3);
}

}  // namespace
}  // namespace opserve::testing
