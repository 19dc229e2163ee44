// Which of ONNX's draws are equal, and which differ. Their values are checked in tests/workloads.

#include <set>

#include "tests/kernels/engine/engine_testing.h"
#include "tests/kernels/ops/all_backends.h"

namespace opserve::testing {
namespace {

using Draws = std::vector<double>;

// In float64, no two of a few draws are equal by chance.
NodeSpec Uniform(std::string output, Attrs attrs = {}) {
  attrs.emplace("shape", List({3}));
  attrs.emplace("dtype", Text("float64"));
  return {"onnx.RandomUniform", {}, {std::move(output)}, std::move(attrs)};
}

// It runs `node` twice, and stacks its output.
NodeSpec Twice(NodeSpec node, std::string output) {
  const std::string drawn = node.outputs[0];
  Subgraph body{"body", {"i", "go", "two", "true"}, {std::move(node)}, {"go", drawn}};
  return {"onnx.Loop",
          {"two", "true", "two", "true"},
          {std::move(output)},
          {{"captured", Number(2)}},
          {std::move(body)}};
}

std::shared_ptr<const Network> NetworkOf(std::vector<NodeSpec> nodes) {
  NetworkSpec spec{.parameters = {{"two", Literal({DType::kInt64, {}}, {2})},
                                  {"true", Literal({DType::kBool, {}}, {1})}},
                   .nodes = std::move(nodes)};
  for (const NodeSpec& node : spec.nodes) spec.outputs.push_back(node.outputs[0]);
  return Network::Create(std::move(spec)).value();
}

size_t CountDistinct(const Draws& draws) { return std::set(draws.begin(), draws.end()).size(); }

class RandomOpsTest : public EngineTest, public ::testing::WithParamInterface<std::string> {
 protected:
  RandomOpsTest() { Start(std::unique_ptr<Engine>(new auto(op_reference::EngineOfAllBackends()))); }

  RunOptions Options(std::optional<uint64_t> seed) const {
    return {.backend = GetParam(), .forbid_fallback = true, .seed = seed};
  }

  Draws Join(const absl::StatusOr<RunResult>& result) {
    Draws all;
    for (const Tensor& output : result.value().outputs) {
      std::ranges::copy(output.To(host_)->ToValues(), std::back_inserter(all));
    }
    return all;
  }

  Draws Draw(const Network& network, const RunOptions& options) {
    return Join(engine().Run(network, {}, options));
  }
};

TEST_P(RandomOpsTest, OnePlanServesEverySeedAndUnseededRunsDrawAnew) {
  const auto network = NetworkOf({Uniform("a"), Uniform("b")});
  const Draws first = Draw(*network, Options(0));
  const int64_t plans = engine().counters().plans_compiled;
  Draws all = first;
  // Enough for a CUDA graph to be captured and replayed.
  for (uint64_t run = 1; run < 8; ++run) {
    for (const RunOptions& options : {Options(run), Options(run << 32), Options(std::nullopt)}) {
      std::ranges::copy(Draw(*network, options), std::back_inserter(all));
    }
  }
  EXPECT_EQ(CountDistinct(all), 22 * 6);
  EXPECT_EQ(Draw(*network, Options(0)), first);
  EXPECT_EQ(engine().counters().plans_compiled, plans);
  EXPECT_EQ(Draw(*network, {.backend = "reference", .seed = 0}), first);
}

TEST_P(RandomOpsTest, IterationsAndSlicesShareNoDraws) {
  const auto flat = NetworkOf({Uniform("a")});
  const auto nested =
      NetworkOf({Uniform("a"), Twice(Uniform("a"), "b"), Twice(Twice(Uniform("a"), "b"), "c")});
  RunOptions mapped = Options(5);
  mapped.vmap = {.out_axes = {0}, .axis_size = 4};
  const Draws together = Draw(*flat, mapped);
  EXPECT_EQ(CountDistinct(together), 4 * 3);

  mapped.vmap->out_axes = {0, 0, 0};
  Draws one_by_one = Draw(*nested, mapped);
  EXPECT_EQ(CountDistinct(one_by_one), 4 * (1 + 2 + 4) * 3);
  one_by_one.resize(together.size());
  EXPECT_EQ(one_by_one, together);
}

TEST_P(RandomOpsTest, ADrawFromBeforeALoopIsTheSameInsideIt) {
  NodeSpec loop = Twice({"Neg", {"a"}, {"negated"}}, "b");
  loop.inputs.emplace_back("a");
  loop.subgraphs[0].inputs.emplace_back("a");
  loop.attrs["captured"] = Number(3);
  const Draws draws = Draw(*NetworkOf({Uniform("a"), loop}), Options(std::nullopt));
  for (size_t i = 3; i < 9; ++i) EXPECT_EQ(draws.at(i), -draws[i % 3]);
}

TEST_P(RandomOpsTest, ANodesOwnSeedGivesEachNetworkOneSequence) {
  const auto two_runs = [&](double seed) {
    const auto network = NetworkOf({Uniform("a", {{"seed", Number(seed)}})});
    return std::pair{Draw(*network, Options(std::nullopt)), Draw(*network, Options(std::nullopt))};
  };
  const auto [first, second] = two_runs(1);
  EXPECT_NE(first, second);
  EXPECT_EQ(two_runs(1), std::pair(first, second));
  EXPECT_NE(two_runs(2).first, first);
}

TEST_P(RandomOpsTest, TheOpVmapGivesEachSliceItsOwnDraws) {
  const Tensor x = Literal({DType::kFloat64, {3, 2}}, Draws(6));
  const Attrs attrs = {{"op", Text("onnx.RandomUniformLike")}};
  EXPECT_EQ(CountDistinct(Join(engine().RunOp("Vmap", attrs, {x}, Options(1)))), 6);
}

TEST_P(RandomOpsTest, ADropoutHasAGradientAndCostsNothingUnlessItTrains) {
  const Tensor x = Literal(Float32({2}), {3, 4}), ratio = Literal(Float32({}), {0.5});
  const auto training = [](double is) { return Literal({DType::kBool, {}}, {is}); };
  const auto gradient = [&](double trains) {
    return engine().RunOp("Vjp", {{"op", Text("onnx.Dropout")}}, {x, ratio, training(trains), x},
                          Options(1));
  };
  EXPECT_EQ(Join(gradient(0)), x.ToValues());
  EXPECT_THAT(gradient(1), FailsWith(Reason::kInvalidRequest, "depends on the op's random draws"));

  TestNetwork net;
  net.Op("onnx.Dropout", {net.Feed(x), net.Parameter(ratio), net.Parameter(training(0))});
  ASSERT_OK_AND_ASSIGN(const CompiledPlan compiled,
                       engine().GetPlan(**net.Create(), Types{x.type()}, Options(1)));
  EXPECT_THAT(compiled.plan->steps, ::testing::IsEmpty());
  EXPECT_EQ(compiled.plan->boundary.inputs.size(), 1);
}

INSTANTIATE_TEST_SUITE_P(, RandomOpsTest, ::testing::Values("cuda", "cpu", "reference"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace opserve::testing
