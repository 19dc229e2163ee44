// What models mean, in old opsets and new, and which are refused.

#include "tests/server/import/models.h"

#include <absl/strings/substitute.h>

#include "tests/server/import/import_fixture.h"

namespace opserve::client {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

class ModelTest : public ImportTest, public ::testing::WithParamInterface<Case> {};

TEST_P(ModelTest, GivesTheExpectedValues) {
  for (const char* backend : {"reference", "cpu"}) {
    const Array got = Run(Model(GetParam().opset, GetParam().text), backend);
    EXPECT_EQ(ToString(got.type()), GetParam().type) << backend;
    EXPECT_THAT(got.ToDoubles(), Pointwise(DoubleNear(1e-5), GetParam().values)) << backend;
  }
}

INSTANTIATE_TEST_SUITE_P(, ModelTest, ::testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

auto Names(const std::string& text) { return FailsWith("INVALID_NETWORK", text); }

TEST_F(ImportTest, SymbolicSizesAreDynamicAndShapeArithmeticCostsNoStep) {
  const Network network = Load(Model(13, R"(
      (float[batch,?,2] x) => (float[batch,?] y) <int64[1] first = {0}, int64[1] rest = {-1}> {
        shape = Shape(x) n = Gather(shape, first) flat = Concat<axis=0>(n, rest)
        matrix = Reshape(x, flat) y = Neg(matrix) })"));
  EXPECT_EQ(ToString(network.inputs().at(0).type), "float32[-1,-1,2]");
  EXPECT_EQ(ToString(network.outputs().at(0).type.value()), "float32[-1,-1]");
  for (const int64_t batch : {1, 3}) {
    const TensorType type{DType::kFloat32, {batch, 4, 2}};
    EXPECT_THAT(network.Run({{"x", Counting(type)}}).outputs.at("y").type().shape,
                ElementsAre(batch, 8));
    EXPECT_EQ(network.Explain({{"x", type}}, {.backend = "cpu"}).steps.size(), 1);
  }
}

TEST_F(ImportTest, OddNamesSurviveAndMadeUpOnesAvoidThem) {
  onnx::ModelProto model = Model(11, R"(
      (float[1,2] constant) => (float[] y, float[] y, float[] z) {
        Shape = Neg(constant) Flatten = Squeeze<axes=[0]>(Shape) y = Softmax<axis=0>(Flatten)
        z = Abs(Flatten) })");
  onnx::GraphProto& graph = *model.mutable_graph();
  const std::string odd = "../a b:0/\"é\"\n";
  graph.mutable_node(2)->set_output(0, odd);
  for (const int i : {0, 1}) graph.mutable_output(i)->set_name(odd);
  graph.mutable_node(3)->set_output(0, "latin\xe9");
  graph.mutable_node(3)->set_domain("ai.onnx");
  graph.mutable_output(2)->set_name("latin\xe9");

  const auto outputs = Load(model).Run({{"constant", Counting({.shape = {1, 2}})}}).outputs;
  EXPECT_EQ(outputs.size(), 2);
  EXPECT_THAT(outputs.at(odd).ToDoubles(), Pointwise(DoubleNear(1e-6), {0.731059, 0.268941}));
  EXPECT_THAT(outputs.at("latin\\xe9").ToDoubles(), ElementsAre(1, 2));
}

TEST_F(ImportTest, OneErrorListsEverythingUnsupported) {
  EXPECT_THAT(
      LoadError(Model(20, R"(
          (float[2,2] x, string[1] s, seq(float[2]) q, bool c, int32[2] i) => (float[] y) {
            a = StringNormalizer(s) b = com.example.Mystery(a) d = local.F(b) e = Cast<to=17>(x)
            f = Relu<leak=1, tilt=2>(x) g = Pad<mode="spiral">(x, i) h = Sqrt(i)
            j = Resize<mode="area", nearest_mode="up">(x, "", x) k = Softmax<axis=1.5>(x)
            m = com.example.Each<body = s (float[] v) => (float[] r) { r = ImageDecoder(v) }>(x)
            y = If<then_branch = t () => (float[] r) { r = RegexFullMatch(s) },
                   else_branch = o () => (float[] r) { r = Abs(x) }>(c) }
          <domain: "local", opset_import: ["": 20]> F(a) => (b) { b = StringConcat(a, a) })")),
      AllOf(Names("ops: ImageDecoder, RegexFullMatch, StringConcat, StringNormalizer, "
                  "com.example.Each, com.example.Mystery."),
            Names(R"(types: float8e4m3fn (Cast.to), sequence (input "q"), string (input "s").)"),
            Names("Relu.leak"), Names("Relu.tilt"), Names("spiral"), Names("Resize.mode"),
            Names("Resize.nearest_mode"), Names("Softmax.axis (must be int, got float)"),
            Names("Sqrt (the dtype of X")));
}

TEST_F(ImportTest, FaultyNodesAreNamed) {
  const std::tuple<int, const char*, const char*> faults[] = {
      {99, "y = Abs(x)", "opsets: 99"},
      {4, "y = Reshape<shape=[2]>(x)", "Reshape (opset 4 is too old)"},
      {13, "y = Mish(x)", "Mish (not in opset 13)"},
      {13, "y = MMCVModulatedDeformConv2d(x, x, x, x)", "ops: MMCVModulatedDeformConv2d"},
      {13, "y = mmcv.MMCVModulatedDeformConv2d<im2col=1>(x, x, x, x)", "Conv2d.im2col"},
      {13, "y = Squeeze<axes=[0]>(x)", "Squeeze.axes (not in version 13"},
      {11, "y = Unsqueeze(x)", "Unsqueeze.axes (it is missing)"},
      {13, "y = Elu<alpha=1.0, alpha=2.0>(x)", R"(the attribute "alpha" twice)"},
      {13, "y = Add(x)", "its input B is missing"},
      {13, R"(y = Add(x, ""))", "its input B is missing"},
      {13, "y, z = Abs(x)", "at most 1 outputs"},
      {13, "y = Constant()", "exactly one value"},
      {13, R"(y = Constant<value_string="a">())", "types: string"},
      {13, "y = Cast<to=4294967297>(x)", "element type 4294967297"},
      {9, R"(y = Upsample<mode="cubic">(x, x))", "Upsample.mode"},
      {13, "y = RandomNormalLike<dtype=8>(x)", "string (RandomNormalLike.dtype)"},
      {15, "y, m, v = BatchNormalization(x, x, x, x, x)", "it must be 1 for outputs beyond Y"},
      {13, "y = Abs(z)", R"("z" is not defined)"},
      {13, "y = Abs(z) z = Abs(y)", "a cycle"},
      {13, "y = Abs(x) y = Neg(x)", "defined twice"},
      {13, "y = local.F<k=1>(x)", "F.k (the function does not declare it)"},
      {13, "y = local.F(x, x)", "is called with 2 and 1"},
      {13, "y = local.Again(x)", "function Again: it calls itself"},
  };
  for (const auto& [opset, nodes, text] : faults) {
    EXPECT_THAT(LoadError(Model(opset, absl::Substitute(R"(
                    (float[2] x) => (float[] y) { $0 }
                    <domain: "local"> F(a) => (b) { b = Abs(a) }
                    <domain: "local"> Again(a) => (b) { b = local.Again(a) })",
                                                        nodes))),
                Names(text))
        << nodes;
  }
}

TEST_F(ImportTest, FaultySubgraphsAreNamed) {
  const std::pair<const char*, const char*> faults[] = {
      {"y = If<then_branch = $0>(c)", "If.else_branch (it is missing)"},
      {"y, z = If<then_branch = $0, else_branch = $0>(c)",
       "If.else_branch (it must have 0 inputs and 2 outputs, got 0 and 1)"},
      {"y = Loop<body = $0>(\"\", c, x)",
       "Loop.body (it must have 3 inputs and 2 outputs, got 0 and 1)"},
      {"y = Loop<body = $0>(\"\", c, x, x)", "each carried value needs an input and an output"},
      {"y = If<then_branch = $0, else_branch = e () => (float[] r) { r = Abs(y) }>(c)", "a cycle"},
      {"y = If<then_branch = $0, else_branch = e () => (float[] q) { q = Abs(r) }>(c)",
       R"("r" is not defined)"},
      {"z = If<then_branch = $0, else_branch = $0>(c) y = Abs(r)", R"("r" is not defined)"},
      {"y = If<then_branch = $0, else_branch = e () => (float[] r) { r = Abs(r) }>(c)",
       R"(else_branch "e": node 0 (Abs)"},
  };
  for (const auto& [nodes, text] : faults) {
    const std::string graph = absl::Substitute(nodes, "t () => (float[] r) { r = Neg(x) }");
    EXPECT_THAT(LoadError(Model(13, absl::Substitute(R"(
                    (float[2] x, bool c) => (float[] y) { $0 })",
                                                     graph))),
                Names(text))
        << nodes;
  }
}

TEST_F(ImportTest, SubgraphsNestUpToALimit) {
  const auto nested = [](int depth) {
    std::string nodes = "y = Neg(x)";
    for (int i = 0; i < depth; ++i) {
      nodes = absl::Substitute(R"(y = If<then_branch = t () => (float[] y) { $0 },
                                         else_branch = e () => (float[] x) {}>(c))",
                               nodes);
    }
    return Model(13, "(float[2] x) => (float[] y) <bool c = {1}> {" + nodes + "}");
  };
  EXPECT_THAT(Run(nested(16)).ToDoubles(), ElementsAre(-1, -2));
  EXPECT_THAT(LoadError(nested(17)), FailsWith("LIMIT_EXCEEDED", "limit of 16"));
}

TEST_F(ImportTest, FunctionsThatDoubleFortyTimesAreRefused) {
  std::string text = R"((float[2] x) => (float[] y) { y = local.F40(x) }
                        <domain: "local"> F0(a) => (b) { b = Neg(a) })";
  for (int i = 1; i <= 40; ++i) {
    absl::SubstituteAndAppend(
        &text, R"( <domain: "local"> F$0(a) => (b) { t = local.F$1(a) b = local.F$1(t) })", i,
        i - 1);
  }
  EXPECT_THAT(LoadError(Model(13, text)), FailsWith("LIMIT_EXCEEDED", "200000 nodes"));
}

}  // namespace
}  // namespace opserve::client
