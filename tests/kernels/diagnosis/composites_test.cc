// Steps that claim a composite, and steps with several results.

#include <cmath>

#include "kernels/diagnosis/dot.h"
#include "tests/kernels/diagnosis/fixture.h"
#include "tests/support/awkward_values.h"

namespace opserve::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const RunOptions kFaulty{.backend = "faulty"};

bool IsComposite(const KernelRequest& request) { return Is<prim::Composite>(request.primitive); }

// One node. A norm also gives its statistics.
TestNetwork RowNetwork(const std::string& op, const Tensor& x) {
  TestNetwork net;
  std::vector<std::string> inputs = {net.Feed(x)};
  const bool is_norm = op == "onnx.LayerNormalization";
  const TensorType vector{x.dtype(), {x.type().dim(-1)}};
  if (is_norm) inputs.insert(inputs.end(), {net.Parameter(vector), net.Parameter(vector)});
  net.spec.outputs = {net.Op(op, inputs)};
  if (is_norm) net.spec.outputs.insert(net.spec.outputs.end(), {"mean", "inverse"});
  net.spec.nodes[0].outputs = net.spec.outputs;
  return net;
}

const std::string kRowOps[] = {"onnx.Softmax", "onnx.LogSoftmax", "onnx.LayerNormalization"};

Tensor Scaled(const TensorType& type, double scale, double offset) {
  std::vector<double> values = RandomTensor(type, 3).ToValues();
  for (double& value : values) value = value * scale + offset;
  return Literal(type, values);
}

TEST_F(DiagnosisTest, RowKernelsAreCleanOnAwkwardValues) {
  for (const TensorType& type :
       {Float32({19, 3}), Float32({7, 101}), Float32({1, 4200}),
        TensorType{DType::kFloat16, {7, 101}}, TensorType{DType::kBFloat16, {7, 12}}}) {
    // With 5e18, the squares of a row add up to more than float32 holds.
    std::vector<Tensor> inputs = {Scaled(type, 1, 0),    Scaled(type, 40, 0),
                                  Scaled(type, 1, 1e4),  Scaled(type, 1e-22, 0),
                                  Scaled(type, 5e18, 0), Scaled(type, 5e37, 0)};
    for (const Awkward kind : kAllAwkward) inputs.push_back(AwkwardTensor(type, kind, 1));
    for (const std::string& op : kRowOps) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        const diagnosis::Comparison result = Compare(RowNetwork(op, inputs[i]), {.backend = "cpu"});
        EXPECT_THAT(Findings(result), IsEmpty()) << fmt::format("{} of {}, input {}", op, type, i);
        EXPECT_THAT(result.nodes[0].kernels, Contains(HasSubstr("fused")));
      }
    }
  }
}

TEST_F(DiagnosisTest, SeveralResultsOnAnAcceleratorAreClean) {
  const TestNetwork net = RowNetwork("onnx.LayerNormalization", RandomTensor(Float32({5, 37}), 1));
  const diagnosis::Comparison result = Compare(net, {.backend = "fake"});
  EXPECT_THAT(Findings(result), IsEmpty());
  EXPECT_THAT(result.nodes[2].kernels, ElementsAre("fake: fused rows"));
}

TEST_F(DiagnosisTest, AFaultOfOneInTenThousandShowsInAComposite) {
  fault_ = {IsComposite, [](float value) { return value * 1.0001f; }};
  for (const std::string& op : kRowOps) {
    // The last probability is far below the largest, so only its own bound shows the fault.
    const TestNetwork net = RowNetwork(op, Literal(Float32({1, 5}), {9, 3, 8, 1, -7}));
    EXPECT_THAT(Findings(Compare(net, kFaulty)), ElementsAre("wrong v0")) << op;
  }
}

TEST_F(DiagnosisTest, NoValueInAnotherRowHidesAFaultInAComposite) {
  fault_ = {IsComposite, [](float value) { return value + 0.01f; }};
  for (const std::string& op : kRowOps) {
    for (const double other : {3e38, double{INFINITY}, double{NAN}}) {
      const TestNetwork net = RowNetwork(op, Literal(Float32({2, 3}), {other, other, 1, 2, 3, 5}));
      EXPECT_THAT(Findings(Compare(net, kFaulty)), ElementsAre("wrong v0")) << op << ", " << other;
    }
  }
}

TEST_F(DiagnosisTest, AFaultInALaterResultIsNamedAndReproduced) {
  const TestNetwork net = RowNetwork("onnx.LayerNormalization", Scaled(Float32({5, 37}), 1, 2));
  for (const size_t result : {1, 2}) {
    fault_ = {[](const KernelRequest& request) { return !request.extra_outputs.empty(); },
              [](float value) { return value * 1.001f; }, result};
    const diagnosis::Comparison comparison = Compare(net, kFaulty);
    ASSERT_THAT(Findings(comparison), ElementsAre("wrong v0"));
    EXPECT_EQ(comparison.findings[0].output, net.spec.outputs[result]);
    EXPECT_TRUE(Reproduce(net, kFaulty).fails);
  }
}

const TensorType kImage = Float32({2, 8, 9, 7}), kHalved = Float32({2, 8, 5, 4});

// The gradient of one input, through windows of 3x3 with a stride of 2.
TestNetwork GradientNetwork(const std::string& op, const std::vector<Tensor>& inputs, double wrt) {
  TestNetwork net;
  std::vector<std::string> names;
  names.reserve(inputs.size());
  for (const Tensor& input : inputs) names.push_back(net.Feed(input));
  net.Op("Vjp", names,
         {{"op", {op}},
          {"op.kernel_size", {3.0}},
          {"op.stride", {2.0}},
          {"op.pad_mode", {std::string("same")}},
          {"wrt", {std::vector<Attr>{{wrt}}}}});
  return net;
}

std::vector<TestNetwork> GradientNetworks(const Tensor& x, const Tensor& weight, const Tensor& dy) {
  return {GradientNetwork("Conv2D", {x, weight, dy}, 0),
          GradientNetwork("Conv2D", {x, weight, dy}, 1), GradientNetwork("MaxPool", {x, dy}, 0),
          GradientNetwork("AvgPool", {x, dy}, 0)};
}

TEST_F(DiagnosisTest, GradientKernelsAreCleanOnAwkwardValues) {
  const Types types = {kImage, Float32({8, 8, 3, 3}), kHalved};
  for (size_t awkward = 0; awkward < types.size(); ++awkward) {
    for (const Awkward kind : kAllAwkward) {
      const auto draw = [&](size_t i) {
        return i == awkward ? AwkwardTensor(types[i], kind, 1) : RandomTensor(types[i], i);
      };
      const std::vector<TestNetwork> nets = GradientNetworks(draw(0), draw(1), draw(2));
      for (size_t i = 0; i < nets.size(); ++i) {
        EXPECT_THAT(Findings(Compare(nets[i], {.backend = "cpu"})), IsEmpty())
            << fmt::format("network {}, input {} of kind {}", i, awkward, fmt::underlying(kind));
      }
    }
  }
}

TEST_F(DiagnosisTest, AFaultShowsInEachGradientKernel) {
  fault_ = {IsComposite, [](float value) { return value + 0.01f; }};
  for (const TestNetwork& net :
       GradientNetworks(RandomTensor(kImage, 1), RandomTensor(Float32({8, 8, 3, 3}), 2),
                        RandomTensor(kHalved, 3))) {
    EXPECT_THAT(Findings(Compare(net, kFaulty)), ElementsAre(HasSubstr("wrong")));
  }
}

TEST_F(DiagnosisTest, ADrawingHasAnEdgeFromEachResult) {
  const TestNetwork net = RowNetwork("onnx.LayerNormalization", RandomTensor(Float32({5, 37}), 1));
  const std::string dot =
      diagnosis::ToDot(*net.Create().value(), *Compare(net, {.backend = "cpu"}).plan, {});
  // The input and the step come first.
  for (const std::string edge : {"v1 -> v2", "v1 -> v3", "v1 -> v4"})
    EXPECT_THAT(dot, HasSubstr(edge));
}

}  // namespace
}  // namespace opserve::testing
