// A recurrent layer is one step of a plan, however long its sequences are.

#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {
namespace {

using ::testing::ElementsAre;

constexpr int64_t kUnits = 5;

// With `slices`, X and initial_h have a first axis more.
TestNetwork Lstm(int64_t steps, int64_t features = 3, std::optional<int64_t> slices = {}) {
  TestNetwork net;
  const auto input = [&](Dims shape) {
    const std::string name = net.Input(Float32(shape));
    if (slices) shape.insert(shape.begin(), *slices);
    net.inputs.back() = RandomTensor(Float32(shape), net.inputs.size());
    return name;
  };
  net.Op("onnx.LSTM",
         {input({steps, 2, features}), net.Parameter(Float32({2, 4 * kUnits, features})),
          net.Parameter(Float32({2, 4 * kUnits, kUnits})), net.Parameter(Float32({2, 8 * kUnits})),
          net.Parameter(Literal({DType::kInt32, {2}}, {static_cast<double>(steps), 1})),
          input({2, 2, kUnits})},
         {{"direction", Text("bidirectional")}});
  return net;
}

class RecurrentPlanTest : public EngineTest {
 protected:
  absl::StatusOr<std::vector<std::string>> Steps(const TestNetwork& net,
                                                 const RunOptions& options) {
    Types types;
    for (const Tensor& input : net.inputs) types.push_back(input.type());
    ASSIGN_OR_RETURN(const auto network, net.Create());
    ASSIGN_OR_RETURN(const CompiledPlan compiled, engine().GetPlan(*network, types, options));
    std::vector<std::string> names;
    for (const Step& step : compiled.plan->steps) names.push_back(step.name);
    return names;
  }

  const Vmap vmap_{.in_axes = {0, 0}, .out_axes = {0}};
};

TEST_F(RecurrentPlanTest, ALayerIsAMatMulAndOneStep) {
  EXPECT_THAT(StepNames(Lstm(7)), ElementsAre("MatMul+Bias", "LSTM"));
}

TEST_F(RecurrentPlanTest, APlanDoesNotGrowWithTheSequence) {
  for (const char* backend : {"cpu", "reference", "fake"}) {
    for (const bool is_mapped : {false, true}) {
      const RunOptions options{.backend = backend,
                               .vmap = is_mapped ? std::optional(vmap_) : std::nullopt};
      const auto slices = is_mapped ? std::optional<int64_t>(3) : std::nullopt;
      ASSERT_OK_AND_ASSIGN(const auto few, Steps(Lstm(7, 3, slices), options));
      ASSERT_OK_AND_ASSIGN(const auto many, Steps(Lstm(7000, 3, slices), options));
      EXPECT_EQ(few, many) << backend;
    }
  }
}

TEST_F(RecurrentPlanTest, SlicesOfAVmapAreMoreSequences) {
  const TestNetwork net = Lstm(4, 3, /*slices=*/3);
  ASSERT_OK_AND_ASSIGN(const auto steps, Steps(net, {.backend = "cpu", .vmap = vmap_}));
  EXPECT_EQ(std::ranges::count(steps, "LSTM"), 1);
  // The reference runs one slice after another.
  EXPECT_TRUE(AllMatch(RunGraph(net, {.backend = "cpu", .vmap = vmap_}),
                       RunGraph(net, {.backend = "reference", .vmap = vmap_}), {1e-4, 1e-4}));
}

TEST_F(RecurrentPlanTest, StepsCountAsWork) {
  // With no features, the input takes no memory.
  EXPECT_THAT(Steps(Lstm(50'000'000, 0), {.backend = "reference"}),
              FailsWith(Reason::kLimitExceeded, "one LSTM step would take"));
}

TEST_F(RecurrentPlanTest, ALongGradientIsRefused) {
  constexpr int64_t kSteps = 5000;
  const Tensor one = RandomTensor(Float32({1, 1, 1}), 1);
  EXPECT_THAT(engine().RunOp("Vjp", {{"op", Text("onnx.RNN")}},
                             {RandomTensor(Float32({kSteps, 1, 1}), 2), one, one,
                              RandomTensor(Float32({kSteps, 1, 1, 1}), 3)},
                             {.backend = "cpu"}),
              FailsWith(Reason::kLimitExceeded, "5000 steps"));
}

}  // namespace
}  // namespace opserve::testing
