// What is done once, and never again in a run.

#include <thread>

#include "kernels/engine/plan_cache.h"
#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {
namespace {

struct Work {
  explicit Work(const Counters& counters)
      : compiled(counters.plans_compiled),
        prepared(counters.kernels_prepared),
        folded(counters.constants_folded),
        packed(counters.weights_packed) {}
  bool operator==(const Work&) const = default;

  int64_t compiled, prepared, folded, packed;
};

class CachingTest : public EngineTest, public ::testing::WithParamInterface<std::string> {
 protected:
  CachingTest() {
    const auto conv = net_.Op(
        "Conv2D", {net_.Input(Float32({1, 32, 6, 6})), net_.Parameter(Float32({32, 32, 3, 3}))});
    const auto scale = net_.Parameter(Literal(Float32({32, 1, 1}), std::vector<double>(32, 0.7)));
    net_.Op("ReLU", {net_.Op("Mul", {conv, scale})});
    net_.spec.inputs[0].type.shape[0] = kDynamic;
  }

  Work work() { return Work(engine().counters()); }

  TestNetwork net_;
  const RunOptions options_{.backend = GetParam(), .forbid_fallback = true};
};

TEST_P(CachingTest, ASecondRunCompilesPreparesFoldsAndPacksNothing) {
  const auto network = net_.Create().value();
  ASSERT_OK(engine().Run(*network, net_.inputs, options_));
  const Work first = work();
  EXPECT_EQ(first.compiled, 1);
  EXPECT_GT(first.prepared, 0);
  EXPECT_GT(first.folded, 0);
  EXPECT_GT(first.packed, 0);
  ASSERT_OK_AND_ASSIGN(const RunResult again,
                       engine().Run(*network, {RandomTensor(net_.inputs[0].type(), 5)}, options_));
  EXPECT_TRUE(again.compiled.was_cached);
  EXPECT_EQ(work(), first);
}

TEST_P(CachingTest, NorDoesASecondEagerCallOnResidentWeights) {
  Device& device = engine().FindBackend(GetParam()).value()->device();
  for (NamedTensor& parameter : net_.spec.parameters)
    parameter.tensor = parameter.tensor.To(device).value();
  for (const Precision precision : {Precision::kStrict, Precision::kForceFp16}) {
    const int64_t packed_before = work().packed;
    ASSERT_OK(RunEagerly(net_, {GetParam(), precision}));
    const Work first = work();
    EXPECT_GT(first.packed, packed_before);
    ASSERT_OK(RunEagerly(net_, {GetParam(), precision}));
    EXPECT_EQ(work(), first);
  }
  net_.spec.parameters.clear();  // They must not outlive the engine.
}

TEST_P(CachingTest, OtherEagerWeightsOfTheSameShapeArePackedAfresh) {
  ASSERT_OK(RunEagerly(net_, options_));
  net_.spec.parameters[0].tensor = RandomTensor(net_.spec.parameters[0].tensor.type(), 77);
  EXPECT_TRUE(
      AllMatch(RunEagerly(net_, options_), RunGraph(net_, {.backend = "reference"}), {1e-4, 1e-4}));
}

TEST_P(CachingTest, ManyShapesShareTheirWeightsAndKeepTheirPlans) {
  const auto network = net_.Create().value();
  const auto plan_for = [&](int64_t batch) {
    return engine().GetPlan(*network, std::array{Float32({batch, 32, 6, 6})}, options_).value();
  };
  for (int64_t batch = 1; batch <= 100; ++batch) plan_for(batch);
  EXPECT_EQ(work().folded, 1);
  EXPECT_TRUE(plan_for(100).was_cached);
  EXPECT_TRUE(plan_for(1).was_cached);

  for (int64_t batch = 1; batch <= 12; ++batch) {
    ASSERT_OK(engine().Run(*network, {RandomTensor(Float32({batch, 32, 6, 6}), 1)}, options_));
  }
  EXPECT_LE(work().packed, 3);  // Some sizes may get another kernel.
}

TEST_P(CachingTest, ANewSizePreparesOnlyTheKernelsThatItChanges) {
  TestNetwork net;
  std::string fixed = net.Input(Float32({1, 8})), growing = net.Input(Float32({1, 8}));
  net.spec.inputs[1].type.shape[0] = kDynamic;
  for (int layer = 0; layer < 10; ++layer) {
    fixed = net.Op("MatMul", {fixed, net.Input(Float32({8, 8}))});
    growing = net.Op("MatMul", {growing, net.Input(Float32({8, 8}))});
  }
  net.spec.outputs = {fixed, growing};
  const auto network = net.Create().value();
  const auto prepared_for = [&](int64_t rows) {
    const int64_t before = work().prepared;
    net.inputs[1] = RandomTensor(Float32({rows, 8}), 1);
    EXPECT_OK(engine().Run(*network, net.inputs, options_));
    return work().prepared - before;
  };
  const int64_t first = prepared_for(2);
  EXPECT_LT(first, 10);  // Equal layers share theirs.
  EXPECT_LE(prepared_for(3), first / 2);
}

TEST_P(CachingTest, TheNextOfEvenlySpacedSizesIsCompiledAhead) {
  TestNetwork net;
  std::string x = net.Input(Float32({1}));
  net.spec.inputs[0].type.shape[0] = kDynamic;
  for (int i = 0; i < 301; ++i) x = net.Op("Neg", {x});
  const auto network = net.Create().value();
  const auto run = [&](int64_t size) {
    const Tensor ones = Literal(Float32({size}), std::vector<double>(size, 1));
    const RunResult result = engine().Run(*network, {ones}, options_).value();
    EXPECT_EQ(result.outputs[0].To(host_)->ToValues(), std::vector<double>(size, -1));
    return result.compiled.was_cached;
  };
  for (const int64_t size : {1, 7, 10, 13}) EXPECT_FALSE(run(size));
  while (engine().plans().usage().plans < 5) std::this_thread::yield();
  EXPECT_TRUE(run(16));
}

TEST_P(CachingTest, ItIsCompiledAheadThroughTheBranchThatTheLastRunTook) {
  TestNetwork net;
  const Tensor yes = Literal({DType::kBool, {}}, {1});
  const std::string cond = net.Feed(yes);
  std::string x = net.Op("Abs", {net.Input(Float32({1}))});
  net.spec.inputs[1].type.shape[0] = kDynamic;
  x = net.Op("onnx.If", {cond, x});
  net.spec.nodes.back().subgraphs = {{"then_branch", {"a"}, {{"Neg", {"a"}, {"b"}}}, {"b"}},
                                     {"else_branch", {"a"}, {}, {"a"}}};
  for (int i = 0; i < 300; ++i) x = net.Op("Neg", {x});
  const auto network = net.Create().value();
  const auto run = [&](int64_t size) {
    const Tensor ones = Literal(Float32({size}), std::vector<double>(size, 1));
    const RunResult result = engine().Run(*network, {yes, ones}, options_).value();
    EXPECT_EQ(result.outputs[0].To(host_)->ToValues(), std::vector<double>(size, -1));
    return result.compiled.was_cached;
  };
  for (const int64_t size : {7, 10, 13}) EXPECT_FALSE(run(size));
  while (engine().plans().usage().plans < 8) std::this_thread::yield();
  EXPECT_TRUE(run(16));
}

TEST_P(CachingTest, DeletingANetworkFreesAllItsMemory) {
  ASSERT_OK(engine().Run(**net_.Create(), net_.inputs, options_));
  EXPECT_EQ(host_.used_bytes(), 0);
  EXPECT_EQ(engine().FindBackend(GetParam()).value()->device().used_bytes(), 0);
}

TEST_P(CachingTest, ThreadsThatMissTogetherCompileOnceAndGetTheirOwnResults) {
  const auto network = net_.Create().value();
  Engine& shared = engine();
  std::vector<Tensor> inputs, outputs;
  inputs.reserve(8);
  for (int i = 0; i < 8; ++i) inputs.push_back(RandomTensor(net_.inputs[0].type(), i));
  outputs = inputs;
  {
    std::vector<std::jthread> threads;
    threads.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      threads.emplace_back([&, i] {
        for (int run = 0; run < 10; ++run) {
          outputs[i] = shared.Run(*network, {inputs[i]}, options_)->outputs[0].To(host_).value();
        }
      });
    }
  }
  EXPECT_EQ(work().compiled, 1);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor want = shared.Run(*network, {inputs[i]}, {.backend = "reference"})->outputs[0];
    EXPECT_TRUE(TensorsMatch(outputs[i], want, {1e-4, 1e-4}));
  }
}

INSTANTIATE_TEST_SUITE_P(Backends, CachingTest, ::testing::Values("cpu", "fake"));

}  // namespace
}  // namespace opserve::testing
