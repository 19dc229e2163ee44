// Shapes that depend on values: worked out while compiling where they can be, else in stages.

#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {
namespace {

using enum Reason;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

Tensor Int64s(const std::vector<double>& values) {
  return Literal({DType::kInt64, {std::ssize(values)}}, values);
}

Tensor Floats(const std::vector<double>& values) {
  return Literal(Float32({std::ssize(values)}), values);
}

std::vector<double> ValuesOf(const Tensor& tensor) {
  return tensor.To(UnmeteredHost())->ToValues();
}

// The positive elements of x * x - 2.
TestNetwork Filter(const std::vector<double>& x) {
  TestNetwork net;
  const std::string input = net.Feed(Floats(x));
  const std::string y =
      net.Op("onnx.Sub", {net.Op("onnx.Mul", {input, input}), net.Parameter(Floats({2}))});
  const std::string where = net.Op("onnx.NonZero", {net.Op("ReLU", {y})});
  net.Op("onnx.Gather", {y, where});
  return net;
}

class StagesTest : public EngineTest, public ::testing::WithParamInterface<std::string> {
 protected:
  RunOptions options_{.backend = GetParam(), .forbid_fallback = true};
};

TEST_P(StagesTest, ArithmeticOnShapesNeedsNoStage) {
  TestNetwork net;
  const std::string x = net.Input(Float32({4, 6}));
  net.spec.inputs[0].type.shape[0] = kDynamic;
  const std::string sizes =
      net.Op("onnx.Mul", {net.Op("onnx.Shape", {x}), net.Parameter(Int64s({3, 1}))});
  net.Op("onnx.Reshape", {x, net.Op("onnx.Div", {sizes, net.Parameter(Int64s({1, 3}))})});
  ASSERT_OK_AND_ASSIGN(const CompiledPlan compiled,
                       engine().GetPlan(**net.Create(), std::array{Float32({5, 6})}, options_));
  EXPECT_THAT(compiled.plan->outputs.at(0).layout.shape, ElementsAre(15, 2));
}

TEST_P(StagesTest, EachAnswerHasAPlanOfItsOwn) {
  const auto network = Filter({0, 0, 0}).Create().value();
  const auto run = [&](const std::vector<double>& x) {
    return engine().Run(*network, {Floats(x)}, options_).value();
  };
  EXPECT_THAT(ValuesOf(run({3, 1, -2}).outputs[0]), ElementsAre(7, 2));
  EXPECT_THAT(ValuesOf(run({1, 1, 0}).outputs[0]), IsEmpty());
  const RunResult again = run({0, 4, 5});
  EXPECT_THAT(ValuesOf(again.outputs[0]), ElementsAre(14, 23));
  EXPECT_TRUE(again.compiled.was_cached);
}

TEST_P(StagesTest, ARunOfManyStagesKeepsAllTheirPlans) {
  TestNetwork net;
  const std::string x = net.Feed(Floats({1, 0, 2}));
  for (size_t i = 0; i < 70; ++i) net.spec.outputs.push_back(net.Op("onnx.NonZero", {x}));
  const auto network = net.Create().value();
  ASSERT_OK(engine().Run(*network, net.inputs, options_));
  ASSERT_OK_AND_ASSIGN(const RunResult again, engine().Run(*network, net.inputs, options_));
  EXPECT_EQ(again.compiled.earlier_stages.size(), 70);
  EXPECT_TRUE(again.compiled.was_cached);
}

TEST_P(StagesTest, NoNodeRunsInTwoStages) {
  const TestNetwork net = Filter({3, 1, -2});
  ASSERT_OK_AND_ASSIGN(const RunResult result, engine().Run(**net.Create(), net.inputs, options_));
  ASSERT_EQ(result.compiled.earlier_stages.size(), 1);
  for (const Step& step : result.compiled.plan->steps) {
    EXPECT_THAT(step.origins, ::testing::Each(::testing::Ge(3))) << step.name;
  }
}

TEST_P(StagesTest, AStageTakesOnlyTheValuesThatItReads) {
  TestNetwork net;
  std::string x = net.Feed(Floats({1, 2, 3}));
  for (int i = 0; i < 50; ++i) {
    x = net.Op("onnx.Add", {net.Op("onnx.NonZero", {x}), net.Parameter(Int64s({1}))});
    x = net.spec.outputs.emplace_back(net.Op("onnx.ReduceMax", {x, net.Parameter(Int64s({0}))}));
  }
  ASSERT_OK_AND_ASSIGN(const RunResult result, engine().Run(**net.Create(), net.inputs, options_));
  EXPECT_THAT(ValuesOf(result.outputs.back()), ElementsAre(1, 2, 3));
  ASSERT_EQ(result.compiled.earlier_stages.size(), 50);
  for (const auto& stage : result.compiled.earlier_stages) {
    EXPECT_LE(stage->boundary.reads.size(), 3);
  }
}

TEST_P(StagesTest, AStageWhoseShapesAreUnchangedIsNotCompiledAgain) {
  TestNetwork net;
  const std::string x = net.Feed(Floats({0, 0, 0}));
  const std::string total = net.Op("onnx.ReduceSum", {net.Op("onnx.NonZero", {x})});
  net.Op("onnx.NonZero", {total});
  const auto network = net.Create().value();
  ASSERT_OK_AND_ASSIGN(const RunResult two, engine().Run(*network, {Floats({0, 1, 1})}, options_));
  ASSERT_OK_AND_ASSIGN(const RunResult one, engine().Run(*network, {Floats({0, 1, 0})}, options_));
  EXPECT_NE(one.compiled.earlier_stages.at(1), two.compiled.earlier_stages.at(1));
  EXPECT_EQ(one.compiled.plan, two.compiled.plan);
}

TEST_P(StagesTest, AValueThatManyNodesNeedIsRequestedOnce) {
  TestNetwork net;
  std::string x = net.Feed(Floats({1, 2, 3, 4}));
  const std::string shape = net.Op("onnx.Abs", {net.Feed(Int64s({-2, 2}))});
  for (int i = 0; i < 5; ++i) x = net.Op("onnx.Neg", {net.Op("onnx.Reshape", {x, shape})});
  ASSERT_OK_AND_ASSIGN(const RunResult result, engine().Run(**net.Create(), net.inputs, options_));
  EXPECT_THAT(ValuesOf(result.outputs[0]), ElementsAre(-1, -2, -3, -4));
  EXPECT_EQ(result.compiled.earlier_stages.size(), 1);
}

TEST_P(StagesTest, WorkOnParametersStaysConstantInLaterStages) {
  TestNetwork net;
  const std::string table =
      net.Op("onnx.Neg", {net.Parameter(Floats(std::vector<double>(999, 2)))});
  net.Op("onnx.Gather", {table, net.Op("onnx.NonZero", {net.Feed(Floats({1, 0, 1}))})});
  ASSERT_OK_AND_ASSIGN(const RunResult result, engine().Run(**net.Create(), net.inputs, options_));
  EXPECT_THAT(ValuesOf(result.outputs[0]), ElementsAre(-2, -2));
  EXPECT_THAT(result.compiled.earlier_stages.at(0)->boundary.exports, IsEmpty());
}

TEST_P(StagesTest, AMappedValueCrossesAStage) {
  TestNetwork net;
  const std::string x = net.Op("onnx.Neg", {net.Input(Float32({3}))});
  net.Op("onnx.Gather", {x, net.Op("onnx.NonZero", {net.Feed(Floats({1, 0, 1}))})});
  net.inputs[0] = Literal(Float32({3, 2}), {1, 2, 3, 4, 5, 6});
  options_.vmap = Vmap{{1, std::nullopt}, {0}};
  EXPECT_THAT(ValuesOf(RunGraph(net, options_)->at(0)), ElementsAre(-1, -5, -2, -6));
}

TEST_P(StagesTest, ABroadcastCrossesStagesUnwritten) {
  TestNetwork net;
  const std::string row = net.Op("onnx.Neg", {net.Feed(Floats({1, 2}))});
  const std::string huge = net.Op("onnx.Expand", {row, net.Parameter(Int64s({1e6, 1e6, 2}))});
  const std::string turned = net.Op("onnx.Transpose", {huge});
  std::string ends = net.Op("onnx.Abs", {net.Feed(Int64s({-2, 1, 2}))});
  net.spec.outputs = {net.Op("onnx.NonZero", {net.Op("onnx.Neg", {row})})};
  net.spec.outputs.push_back(
      net.Op("onnx.Slice", {turned, net.Parameter(Int64s({0, 0, 0})), std::move(ends)}));
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> outputs, RunGraph(net, options_));
  EXPECT_THAT(ValuesOf(outputs[1]), ElementsAre(-1, -1, -2, -2));
}

TEST_P(StagesTest, TheStatisticsOfAnUnmappedInputStayUnmappedAcrossAStage) {
  TestNetwork net;
  const std::string x = net.Feed(Literal(Float32({2, 2}), {1, 3, 5, 9}));
  net.Op("onnx.LayerNormalization", {x, net.Input(Float32({2}))});
  net.spec.nodes[0].outputs.emplace_back("mean");
  net.spec.outputs = {"mean", net.Op("onnx.NonZero", {x})};
  net.inputs[1] = RandomTensor(Float32({3, 2}), 1);
  options_.vmap = Vmap{{std::nullopt, 0}, {0, 0}};
  EXPECT_THAT(ValuesOf(RunGraph(net, options_)->at(0)), ElementsAre(2, 7, 2, 7, 2, 7));
}

TEST_P(StagesTest, CallersThatMissTogetherLeaveLaterStagesCached) {
  const TestNetwork net = Filter({3, 1, -2});
  const auto network = net.Create().value();
  bool has_rival_run = false;
  std::optional<int64_t> prepared_for_first;
  // A rival runs once the second stage has begun to compile.
  const auto run_rival = [&] {
    const Counters& counters = engine().counters();
    if (counters.runs == 0 || has_rival_run) return false;
    if (!prepared_for_first) prepared_for_first = counters.kernels_prepared;
    has_rival_run = counters.kernels_prepared > *prepared_for_first;
    if (has_rival_run) EXPECT_OK(engine().Run(*network, net.inputs, options_));
    return false;
  };
  ASSERT_OK(engine().Run(*network, net.inputs, options_, {{.is_cancelled = run_rival}}));
  ASSERT_TRUE(has_rival_run);
  EXPECT_TRUE(engine().Run(*network, net.inputs, options_)->compiled.was_cached);
}

TEST_P(StagesTest, AnOperandThatIsAnInputIsReadAtEachCall) {
  const auto slice = [&](double start, double end) {
    const std::vector inputs = {Floats({1, 2, 3, 4}), Int64s({start}), Int64s({end})};
    return ValuesOf(engine().RunOp("onnx.Slice", {}, inputs, options_)->outputs[0]);
  };
  EXPECT_THAT(slice(1, 3), ElementsAre(2, 3));
  EXPECT_THAT(slice(1, 4), ElementsAre(2, 3, 4));
  EXPECT_THAT(slice(2, 4), ElementsAre(3, 4));
  EXPECT_EQ(engine().counters().runs, 3);
}

TEST_P(StagesTest, TypesAloneGiveNoPlan) {
  EXPECT_THAT(engine().GetPlan(**Filter({1}).Create(), std::array{Float32({1})}, options_),
              FailsWith(kInvalidRequest, "(onnx.NonZero, output \"v3\"): its shapes depend on"));
}

TEST_P(StagesTest, AVmapTakesShapesOnlyFromInputsThatItDoesNotMap) {
  TestNetwork net;
  const std::string x = net.Input(Float32({2}));
  net.Op("onnx.Tile", {x, net.Op("onnx.Abs", {net.Feed(Int64s({0}))})});
  net.inputs = {Literal(Float32({2, 2}), {1, 2, 3, 4}), Int64s({-2})};
  options_.vmap = Vmap{{0, std::nullopt}, {0}};
  EXPECT_THAT(ValuesOf(RunGraph(net, options_)->at(0)), ElementsAre(1, 2, 1, 2, 3, 4, 3, 4));

  net.inputs[1] = Literal({DType::kInt64, {2, 1}}, {2, 3});
  options_.vmap = Vmap{{0, 0}, {0}};
  EXPECT_THAT(RunGraph(net, options_), FailsWith(kInvalidVmap, "values of input 1"));
}

TEST_P(StagesTest, ForceFp16NarrowsDataButNotArithmeticOnShapes) {
  TestNetwork net;
  const std::string x = net.Feed(Floats(std::vector<double>(2049, 2049)));
  const std::string size =
      net.Op("onnx.Cast", {net.Op("onnx.Shape", {x})}, {{"to", Text("float32")}});
  const std::string same = net.Op("onnx.Cast", {net.Op("onnx.Floor", {size})}, {{"to", Number(7)}});
  net.Op("onnx.Neg", {net.Op("onnx.Reshape", {x, same})});
  options_.precision = Precision::kForceFp16;
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> outputs, RunGraph(net, options_));
  EXPECT_EQ(outputs[0].type(), Float32({2049}));
  EXPECT_EQ(outputs[0].ToValues()[0], -2048);
}

TEST_P(StagesTest, AnEagerCallChoosesAmongOptionalOutputs) {
  const auto dropout = [&](size_t count) {
    return engine().RunOp("onnx.Dropout", {}, {Floats({1})}, options_, {}, count);
  };
  EXPECT_EQ(dropout(0)->outputs.size(), 1);
  EXPECT_EQ(dropout(2)->outputs.size(), 2);
  EXPECT_THAT(dropout(3), FailsWith(kInvalidRequest, "names 3 outputs, but the op gives 2"));
}

INSTANTIATE_TEST_SUITE_P(Backends, StagesTest, ::testing::Values("fake", "cpu", "reference"));

}  // namespace
}  // namespace opserve::testing
