// Layers as real networks have them, with constant weights and large enough for the fast kernels,
// agree with the reference on values that show a shortcut.

#include "tests/support/awkward_values.h"

#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {
namespace {

class AwkwardValuesTest : public EngineTest, public ::testing::WithParamInterface<Awkward> {
 protected:
  std::string Input(const Dims& shape) {
    return net_.Feed(AwkwardTensor(Float32(shape), GetParam(), 1));
  }
  std::string Weights(const Dims& shape) { return net_.Parameter(Float32(shape)); }

  void ExpectAgreement() {
    constexpr Tolerance kTolerance = {1e-4, 1e-3};
    const auto want = RunGraph(net_, {.backend = "reference"});
    EXPECT_TRUE(AllMatch(RunGraph(net_, {.backend = "cpu"}), want, kTolerance));
    EXPECT_TRUE(AllMatch(RunGraph(net_, {.backend = "cpu", .exact = true}), want, kTolerance));
    EXPECT_TRUE(AllMatch(RunEagerly(net_, {.backend = "cpu"}), want, kTolerance));
  }

  TestNetwork net_;
  const Attrs same_ = {{"pad_mode", Text("same")}};
};

INSTANTIATE_TEST_SUITE_P(, AwkwardValuesTest, ::testing::ValuesIn(kAllAwkward));

TEST_P(AwkwardValuesTest, AResidualBlockAndAPool) {
  const std::string x = Input({1, 32, 30, 30});
  const std::string gamma = net_.Parameter(Literal(Float32({32}), std::vector<double>(32, 0.9)));
  const std::string variance = net_.Parameter(Literal(Float32({32}), std::vector<double>(32, 2)));
  const std::string norm =
      net_.Op("BatchNorm", {net_.Op("Conv2D", {x, Weights({32, 32, 3, 3})}, same_), gamma,
                            Weights({32}), Weights({32}), variance});
  net_.Op("MaxPool", {net_.Op("ReLU", {net_.Op("Add", {norm, x})})}, {{"kernel_size", Number(3)}});
  EXPECT_THAT(StepNames(net_), ::testing::Contains("Conv+Bias+Add+Relu"));
  ExpectAgreement();
}

TEST_P(AwkwardValuesTest, AStem) {
  net_.Op("ReLU6", {net_.Op("Conv2D", {Input({1, 3, 98, 98}), Weights({32, 3, 3, 3})}, same_)});
  ExpectAgreement();
}

TEST_P(AwkwardValuesTest, ATransposedConvolution) {
  net_.Op("onnx.ConvTranspose", {Input({1, 32, 15, 15}), Weights({32, 32, 6, 6})},
          {{"strides", List({2, 2})}});
  ExpectAgreement();
}

TEST_P(AwkwardValuesTest, ANormAndADenseLayer) {
  const std::string norm = net_.Op("onnx.LayerNormalization", {Input({20, 768}), Weights({768})});
  const std::string product = net_.Op("MatMul", {norm, Weights({768, 40})});
  net_.Op("ReLU", {net_.Op("BiasAdd", {product, Weights({40})})});
  ExpectAgreement();
}

}  // namespace
}  // namespace opserve::testing
