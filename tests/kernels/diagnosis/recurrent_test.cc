// Recurrent layers, whose steps may damp rounding or magnify it.

#include "tests/kernels/diagnosis/fixture.h"

namespace opserve::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr int64_t kUnits = 24, kFeatures = 4;

Tensor Scaled(const Dims& shape, double scale) {
  std::vector<double> values = RandomTensor(Float32(shape), shape.back()).ToValues();
  for (double& value : values) value *= scale;
  return Literal(Float32(shape), values);
}

// `gain` is the deviation of the recurrent weights.
TestNetwork Layer(const std::string& op, int64_t gates, int64_t steps, double gain) {
  TestNetwork net;
  net.Op(op,
         {net.Input(Float32({steps, 3, kFeatures})),
          net.Parameter(Scaled({2, gates * kUnits, kFeatures}, 0.5)),
          net.Parameter(Scaled({2, gates * kUnits, kUnits}, gain))},
         {{"direction", Text("bidirectional")}});
  return net;
}

const std::pair<std::string, int64_t> kLayers[] = {
    {"onnx.RNN", 1}, {"onnx.GRU", 3}, {"onnx.LSTM", 4}};

TEST_F(DiagnosisTest, RecurrentKernelsAreCleanEvenWhereStepsMagnifyRounding) {
  for (const auto& [op, gates] : kLayers) {
    for (const double gain : {0.1, 0.5, 2.0}) {
      EXPECT_THAT(Findings(Compare(Layer(op, gates, 60, gain), {.backend = "cpu"})), IsEmpty())
          << op << " with a gain of " << gain;
    }
  }
}

TEST_F(DiagnosisTest, ASmallFaultShowsInAnyResultOfALongRecurrence) {
  const auto is_recurrent = [](const KernelRequest& request) {
    return !request.extra_outputs.empty();
  };
  for (const auto& [op, gates] : kLayers) {
    for (const size_t result : {0, 1}) {
      fault_ = {is_recurrent, [](float value) { return value + 1e-4f; }, result};
      EXPECT_THAT(Findings(Compare(Layer(op, gates, 60, 0.1), {.backend = "faulty"})),
                  ElementsAre("wrong v0"))
          << op << ", result " << result;
    }
  }
}

}  // namespace
}  // namespace opserve::testing
