#include "kernels/ir/attention.h"

#include "tests/kernels/diagnosis/fixture.h"
#include "tests/kernels/engine/attention_networks.h"
#include "tests/support/awkward_values.h"

namespace opserve::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const TensorType kHeads = Float32({1, 24, 2, 16});

Tensor Scaled(double scale, uint64_t seed) {
  std::vector<double> values = RandomTensor(kHeads, seed).ToValues();
  for (double& value : values) value = value * scale + scale;
  return Literal(kHeads, values);
}

TEST_F(DiagnosisTest, AttentionIsCleanHoweverLargeItsScores) {
  for (const Spelling spelling : kAllSpellings) {
    for (const double scale : {1e-20, 1.0, 5.0, 300.0, 1e19}) {
      const TestNetwork net =
          AttentionNetwork(spelling, Scaled(scale, 1), Scaled(scale, 2), RandomTensor(kHeads, 3));
      EXPECT_THAT(Findings(Compare(net, {.backend = "cpu"})), IsEmpty())
          << fmt::format("spelling {}, scale {}", fmt::underlying(spelling), scale);
    }
  }
}

TEST_F(DiagnosisTest, AttentionIsCleanOnAwkwardValues) {
  for (size_t awkward = 0; awkward < 3; ++awkward) {
    for (const Awkward kind : kAllAwkward) {
      const auto draw = [&](size_t i) {
        return i == awkward ? AwkwardTensor(kHeads, kind, 1) : RandomTensor(kHeads, i);
      };
      const TestNetwork net = AttentionNetwork(Spelling::kSplitScales, draw(0), draw(1), draw(2));
      EXPECT_THAT(Findings(Compare(net, {.backend = "cpu"})), IsEmpty())
          << fmt::format("input {} of kind {}", awkward, fmt::underlying(kind));
    }
  }
}

TEST_F(DiagnosisTest, AFaultOfOneInAThousandShowsInAttention) {
  fault_ = {[](const KernelRequest& request) { return composites::IsAttention(request.primitive); },
            [](float value) { return value + 1e-3f; }};
  for (const Spelling spelling : kAllSpellings) {
    const TestNetwork net = AttentionNetwork(spelling, RandomTensor(kHeads, 1),
                                             RandomTensor(kHeads, 2), RandomTensor(kHeads, 3));
    EXPECT_THAT(Findings(Compare(net, {.backend = "faulty"})), ElementsAre(HasSubstr("wrong")))
        << fmt::underlying(spelling);
  }
}

TEST_F(DiagnosisTest, AnOutlierInAnotherHeadHidesNoFaultInAttention) {
  fault_ = {[](const KernelRequest& request) { return composites::IsAttention(request.primitive); },
            [](float value) { return value + 1e-3f; }};
  std::vector<double> values = RandomTensor(kHeads, 2).ToValues();
  values[0] = 1e20;
  const Tensor outlying = Literal(kHeads, values);
  const TestNetwork net =
      AttentionNetwork(Spelling::kPlain, RandomTensor(kHeads, 1), outlying, outlying);
  EXPECT_THAT(Findings(Compare(net, {.backend = "faulty"})), ElementsAre(HasSubstr("wrong")));
}

}  // namespace
}  // namespace opserve::testing
