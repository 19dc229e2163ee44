// How If and Loop are compiled. Their results are checked in tests/workloads.

#include "kernels/engine/plan_cache.h"
#include "kernels/engine/rows.h"
#include "kernels/engine/stage_cursor.h"
#include "kernels/reference/backend.h"
#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {
namespace {

using ::testing::ElementsAre;

Tensor Scalar(DType dtype, double value) { return Literal({dtype, {}}, {value}); }

Subgraph Applying(std::string name, std::string op) {
  return {std::move(name), {"x"}, {{std::move(op), {"x"}, {"y"}}}, {"y"}};
}

// y = x * w^count, for matrices.
TestNetwork Power(double count) {
  TestNetwork net;
  net.Op("onnx.Loop",
         {net.Feed(Scalar(DType::kInt64, count)), net.Parameter(Scalar(DType::kBool, 1)),
          net.Feed(Literal(Float32({1, 2}), {1, 0})),
          net.Parameter(Literal(Float32({2, 2}), {1, 1, 0, 1}))},
         {{"captured", Number(1)}});
  net.spec.nodes.back().subgraphs = {
      {"body", {"i", "go", "x", "w"}, {{"MatMul", {"x", "w"}, {"y"}}}, {"go", "y"}}};
  return net;
}

class ControlFlowTest : public EngineTest, public ::testing::WithParamInterface<std::string> {
 protected:
  RunOptions options_{.backend = GetParam(), .forbid_fallback = true};
};

TEST_P(ControlFlowTest, ABranchThatFollowsFromShapesNeedsNoStage) {
  TestNetwork net;
  const std::string x = net.Input(Float32({2}));
  net.spec.inputs[0].type.shape[0] = kDynamic;
  const std::string is_pair =
      net.Op("onnx.Equal", {net.Op("onnx.Size", {x}), net.Parameter(Scalar(DType::kInt64, 2))});
  net.Op("onnx.If", {is_pair, x});
  net.spec.nodes.back().subgraphs = {Applying("then_branch", "Exp"),
                                     Applying("else_branch", "Neg")};
  const auto network = net.Create().value();
  const auto step_for = [&](int64_t size) {
    return engine()
        .GetPlan(*network, std::array{Float32({size})}, options_)
        ->plan->steps.back()
        .name;
  };
  EXPECT_EQ(step_for(2), "Exp");
  EXPECT_EQ(step_for(3), "Neg");
}

TEST_P(ControlFlowTest, OnePlanServesEveryIteration) {
  TestNetwork net = Power(3);
  const auto network = net.Create().value();
  ASSERT_OK(engine().Run(*network, net.inputs, options_));
  net.inputs[0] = Scalar(DType::kInt64, 2000);
  std::vector<double> times;
  ASSERT_OK_AND_ASSIGN(const RunResult result,
                       engine().Run(*network, net.inputs, options_, {.step_times = &times}));
  EXPECT_THAT(result.outputs[0].To(host_)->ToValues(), ElementsAre(1, 2000));
  EXPECT_TRUE(result.compiled.was_cached);
  size_t steps = 0;
  for (const Stage* stage : result.compiled.Stages()) steps += stage->steps.size();
  EXPECT_EQ(result.compiled.Stages().size(), 3);
  EXPECT_EQ(times.size(), steps);
}

TEST_P(ControlFlowTest, ACancelledLoopStops) {
  const TestNetwork net = Power(1e15);
  const RequestContext after_ten{.is_cancelled = [&] { return engine().counters().runs >= 10; }};
  EXPECT_THAT(engine().Run(**net.Create(), net.inputs, options_, {after_ten}),
              FailsWith(Reason::kCancelled, ""));
  EXPECT_EQ(engine().counters().runs, 10);
}

TEST_P(ControlFlowTest, ALoopStopsAtItsDeadline) {
  const TestNetwork net = Power(1e15);
  const RequestContext soon{.deadline =
                                RequestContext::Clock::now() + std::chrono::milliseconds(20)};
  EXPECT_THAT(engine().Run(**net.Create(), net.inputs, options_, {soon}),
              FailsWith(Reason::kDeadlineExceeded, ""));
}

TEST_F(EngineTest, ALoopStopsAtTheLimitOnIterations) {
  const auto network = Power(0).Create().value();
  const Tensor yes = Scalar(DType::kBool, 1), x = Literal(Float32({1, 2}), {1, 0});
  const auto no_stage = [](const Frame&) { return std::shared_ptr<const Stage>(); };
  IterationBudget budget{.limit = 2};
  StageCursor cursor(*network, {}, host_, budget, no_stage);
  const auto reach = [&](int position, std::vector<Tensor> arguments) {
    Stage stage;
    stage.boundary = {
        .exit = Boundary::Exit::kLoop, .position = position, .argument_count = arguments.size()};
    return cursor.Advance(stage, {}, std::move(arguments));
  };
  const int end = network->schedule().calls[0].target;
  ASSERT_OK(reach(0, {Scalar(DType::kInt64, 3), yes, x}));
  ASSERT_OK(reach(end, {yes, x}));
  EXPECT_THAT(reach(end, {yes, x}), FailsWith(Reason::kLimitExceeded, "limit of 2 iterations"));
}

// Starting from [1], each iteration appends the last element plus the iteration's number. A second
// append to the same value must not overwrite that.
TestNetwork Appending(double count, std::string appended = "next") {
  TestNetwork net;
  net.Op("onnx.Loop",
         {net.Feed(Scalar(DType::kInt64, count)), net.Parameter(Scalar(DType::kBool, 1)),
          net.Feed(Literal({DType::kInt64, {1}}, {1})),
          net.Parameter(Literal({DType::kInt64, {1}}, {-1}))},
         {{"captured", Number(1)}});
  net.spec.nodes.back().subgraphs = {
      {"body",
       {"i", "go", "all", "back"},
       {{"onnx.Gather", {"all", "back"}, {"last"}},
        {"onnx.Add", {"last", "i"}, {"next"}},
        {"onnx.Concat", {"all", std::move(appended)}, {"more"}, {{"axis", Number(0)}}},
        {"onnx.Concat", {"all", "back"}, {"unused"}, {{"axis", Number(0)}}}},
       {"go", "more"}}};
  return net;
}

TEST_P(ControlFlowTest, TheSamePlansServeEveryLengthOfAValueThatGrows) {
  TestNetwork net = Appending(5);
  const auto network = net.Create().value();
  ASSERT_OK_AND_ASSIGN(const RunResult few, engine().Run(*network, net.inputs, options_));
  EXPECT_THAT(few.outputs[0].To(host_)->ToValues(), ElementsAre(1, 1, 2, 4, 7, 11));
  net.inputs[0] = Scalar(DType::kInt64, 1000);
  const int64_t plans = engine().plans().usage().plans;
  ASSERT_OK_AND_ASSIGN(const RunResult many, engine().Run(*network, net.inputs, options_));
  EXPECT_EQ(engine().plans().usage().plans, plans + 1);  // For what follows the loop.
  EXPECT_EQ(many.outputs[0].To(host_)->ToValues().back(), 1 + 999 * 1000 / 2);
  EXPECT_EQ(many.outputs[0].buffer()->size(), many.outputs[0].type().byte_size());
}

TEST_P(ControlFlowTest, WhatIsAppendedMustFit) {
  EXPECT_THAT(RunGraph(Appending(2, "i"), options_),
              FailsWith(Reason::kShapeMismatch, "int64[1] and int64[]"));
  EXPECT_THAT(RunGraph(Appending(2, "go"), options_), FailsWith(Reason::kDtypeMismatch, "bool[]"));
  TestNetwork beyond = Appending(2);
  beyond.spec.parameters[1].tensor = Literal({DType::kInt64, {1}}, {-2});
  EXPECT_THAT(RunGraph(beyond, options_), FailsWith(Reason::kIndexOutOfRange, "got -2"));
}

TEST_F(EngineTest, AppendsCopyAValueOnlyWhenItDoubles) {
  const Tensor row = Literal(Float32({1}), {1});
  Tensor all = row;
  int copies = 0;
  for (int i = 0; i < 4000; ++i) {
    ASSERT_OK_AND_ASSIGN(const Tensor longer, AppendRows(all, row, INT64_MAX, host_));
    copies += longer.data() != all.data();
    all = longer;
  }
  EXPECT_LE(copies, 12);
}

TEST_F(EngineTest, TheRunTimeoutEndsALoopThatHasNoWork) {
  EngineConfig config{.run_timeout = std::chrono::milliseconds(50)};
  config.backends.push_back(reference::CreateBackend(host_));
  Start(std::make_unique<Engine>(std::move(config)));
  TestNetwork net = Power(1e15);
  net.spec.nodes[0].subgraphs[0] = {"body", {"i", "go", "x", "w"}, {}, {"go", "x"}};
  EXPECT_THAT(RunGraph(net, {}), FailsWith(Reason::kLimitExceeded, "--run-timeout"));
}

TEST_P(ControlFlowTest, SubgraphsNestUpToALimit) {
  const auto nested = [](int depth) {
    NodeSpec node{"onnx.Not", {"x"}, {"y"}};
    for (; depth > 0; --depth) {
      node = {"onnx.If",
              {"x", "x"},
              {"y"},
              {},
              {{"then_branch", {"x"}, {node}, {"y"}}, Applying("else_branch", "onnx.Identity")}};
    }
    return Network::Create(
        {.inputs = {{"x", {DType::kBool, {}}}}, .nodes = {node}, .outputs = {"y"}});
  };
  ASSERT_OK_AND_ASSIGN(const RunResult result,
                       engine().Run(**nested(16), {Scalar(DType::kBool, 1)}, options_));
  EXPECT_THAT(result.outputs[0].To(host_)->ToValues(), ElementsAre(0));
  EXPECT_EQ(result.compiled.earlier_stages.size(), 1);
  EXPECT_THAT(nested(17), FailsWith(Reason::kLimitExceeded, "fixed limit of 16"));
}

INSTANTIATE_TEST_SUITE_P(Backends, ControlFlowTest, ::testing::Values("fake", "cpu", "reference"));

}  // namespace
}  // namespace opserve::testing
