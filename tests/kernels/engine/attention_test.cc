#include "kernels/cpu/backend.h"
#include "kernels/reference/backend.h"
#include "tests/kernels/engine/attention_networks.h"
#include "tests/support/awkward_values.h"

namespace opserve::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using AttentionTest = EngineTest;

struct Sizes {
  int64_t batch, heads, key_heads, queries, keys, depth, width;
};

TestNetwork RandomAttention(Spelling spelling, const Sizes& sizes) {
  const auto [batch, heads, key_heads, queries, keys, depth, width] = sizes;
  return AttentionNetwork(spelling, RandomTensor(Float32({batch, queries, heads, depth}), 1),
                          RandomTensor(Float32({batch, keys, key_heads, depth}), 2),
                          RandomTensor(Float32({batch, keys, key_heads, width}), 3));
}

constexpr Sizes kSmall{2, 3, 3, 29, 37, 8, 11};

TEST_F(AttentionTest, EachSpellingIsOneStep) {
  // With a short last block, shared keys, a single head, and rows longer than a softmax's segment.
  for (const Sizes& sizes : {kSmall, Sizes{1, 2, 1, 199, 17, 1, 70}, Sizes{1, 1, 1, 49, 49, 33, 6},
                             Sizes{1, 1, 1, 25, 4200, 3, 7}}) {
    for (const Spelling spelling : kAllSpellings) {
      SCOPED_TRACE(fmt::format("spelling {}, {} keys", fmt::underlying(spelling), sizes.keys));
      const TestNetwork net = RandomAttention(spelling, sizes);
      const std::vector<std::string> steps = StepNames(net);
      EXPECT_THAT(steps, Contains("Attention"));
      EXPECT_THAT(steps, Not(Contains(HasSubstr("MatMul"))));
      EXPECT_TRUE(AgreesWithReference(net, "cpu"));
    }
  }
}

TEST_F(AttentionTest, HeadsThatShareAKeyAreOneStep) {
  TestNetwork net;
  const auto q = net.Input(Float32({2, 30, 48})), k = net.Input(Float32({2, 30, 16})),
             v = net.Input(Float32({2, 30, 16}));
  const auto none = net.Parameter(Literal({DType::kInt64, {0}}, {}));
  net.Op("onnx.microsoft.GroupQueryAttention",
         {q, k, v, none, none, net.Feed(Literal({DType::kInt32, {2}}, {29, 29})),
          net.Parameter(Literal({DType::kInt32, {}}, {30}))},
         {{"num_heads", Number(6)}, {"kv_num_heads", Number(2)}});
  EXPECT_THAT(StepNames(net), Contains("Attention"));
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

TEST_F(AttentionTest, AwkwardValuesGiveWhatTheOpsGiveOneByOne) {
  const TensorType type = Float32({1, 24, 2, 8});
  for (size_t awkward = 0; awkward < 3; ++awkward) {
    for (const Awkward kind : kAllAwkward) {
      const auto draw = [&](size_t i) {
        return i == awkward ? AwkwardTensor(type, kind, 1) : RandomTensor(type, i);
      };
      const TestNetwork net = AttentionNetwork(Spelling::kSplitScales, draw(0), draw(1), draw(2));
      EXPECT_TRUE(AllMatch(RunGraph(net, {.backend = "cpu"}), RunEagerly(net, {.backend = "cpu"}),
                           {1e-5, 1e-5}))
          << fmt::format("input {} of kind {}", awkward, fmt::underlying(kind));
    }
  }
}

TEST_F(AttentionTest, WeightsThatAreReadElsewhereAreStored) {
  TestNetwork net = RandomAttention(Spelling::kPlain, kSmall);
  const auto softmax = std::ranges::find(net.spec.nodes, "onnx.Softmax", &NodeSpec::op);
  net.spec.outputs = {softmax->outputs[0], net.spec.nodes.back().outputs[0]};
  EXPECT_THAT(StepNames(net), ElementsAre("MatMul", "Softmax", "MatMul"));
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

TEST_F(AttentionTest, ASoftmaxOfColumnsIsNotFused) {
  TestNetwork net = RandomAttention(Spelling::kPlain, {1, 2, 2, 32, 32, 8, 8});
  std::ranges::find(net.spec.nodes, "onnx.Softmax", &NodeSpec::op)->attrs["axis"] = Number(-2);
  EXPECT_THAT(StepNames(net), Not(Contains("Attention")));
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

TEST_F(AttentionTest, ScoresOrWeightsThatAreRoundedAreNotFused) {
  for (const bool rounds_scores : {false, true}) {
    TestNetwork net;
    const TensorType type = Float32({2, 32, 32});
    const auto rounded = [&](const std::string& x, bool rounds) {
      if (!rounds) return x;
      return net.Op("onnx.Cast", {net.Op("onnx.Cast", {x}, {{"to", Text("float16")}})},
                    {{"to", Text("float32")}});
    };
    const auto scores = net.Op("onnx.MatMul", {net.Input(type), net.Input(type)});
    const auto weights = net.Op("onnx.Softmax", {rounded(scores, rounds_scores)});
    net.Op("onnx.MatMul", {rounded(weights, !rounds_scores), net.Input(type)});
    EXPECT_THAT(StepNames(net), Contains("Softmax"));
  }
}

TEST_F(AttentionTest, OneSoftmaxMayWeighSeveralValues) {
  const TestNetwork net = AttentionNetwork(
      Spelling::kPlain, RandomTensor(Float32({1, 24, 1, 8}), 1),
      RandomTensor(Float32({1, 24, 1, 8}), 2), RandomTensor(Float32({1, 24, 3, 8}), 3));
  EXPECT_TRUE(AgreesWithReference(net, "cpu"));
}

TEST_F(AttentionTest, MemoryFollowsTheLength) {
  constexpr int64_t kTokens = 4096;
  const TestNetwork net = RandomAttention(Spelling::kPadded, {1, 2, 2, kTokens, kTokens, 8, 8});
  // The scores would take 128 MiB.
  HostDevice host({.limit_bytes = 16 << 20});
  EngineConfig config;
  config.backends.push_back(cpu::CreateBackend(host, 2));
  config.backends.push_back(reference::CreateBackend(host, 2));
  Start(std::make_unique<Engine>(std::move(config)));
  EXPECT_OK(RunGraph(net, {.backend = "cpu"}));
  EXPECT_FALSE(RunGraph(net, {.backend = "reference"}).ok());
  Start(std::unique_ptr<Engine>());
}

}  // namespace
}  // namespace opserve::testing
