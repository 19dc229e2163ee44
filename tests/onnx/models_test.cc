// What models mean, in old opsets and new, and which are refused.

#include <absl/strings/substitute.h>

#include "tests/onnx/import_fixture.h"

namespace opserve::client {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

struct Case {
  const char* name;
  int opset;
  const char* text;
  const char* type;
  std::vector<double> values;
};

// The values are those of ONNX Runtime 1.26, unless they are marked.
// clang-format off
const Case kCases[] = {
    {"BroadcastAtAxis", 6, R"(
      (float[2,3,1] x, float[2] b) => (float[] y) { y = Add<broadcast=1, axis=0>(x, b) })",
     "float32[2,3,1]", {2, 3, 4, 6, 7, 8}},  // By the specification.
    {"BroadcastAtEnd", 6, R"(
      (float[2,2] x, float[2] b) => (float[] y) { y = Mul<broadcast=1>(x, b) })",
     "float32[2,2]", {1, 4, 3, 8}},  // By the specification.
    {"SlopePerChannel", 6, R"(
      (float[1,2,2] x, float[2] s) => (float[] y) { n = Neg(x) y = PRelu(n, s) })",
     "float32[1,2,2]", {-1, -2, -6, -8}},  // By the specification.
    {"SlopeBroadcasts", 7, R"(
      (float[1,2,2] x, float[2] s) => (float[] y) { n = Neg(x) y = PRelu(n, s) })",
     "float32[1,2,2]", {-1, -4, -3, -8}},
    {"BatchNormPerCell", 7, R"(
      (float[2,1,2] x, float[1,2] p) => (float[] y) {
      y = BatchNormalization<spatial=0, epsilon=1.0>(x, p, p, p, p) })",
     "float32[2,1,2]", {1, 2, 2.41421, 4.3094}},
    {"DropoutMaskIsFloat", 7, R"(
      (float[2] x) => (float[] m) { y, m = Dropout<ratio=0.9>(x) })",
     "float32[2]", {1, 1}},  // By the specification.
    {"DropoutKeepsAll", 10, R"(
      (float[2] x) => (float[] y) { y = Dropout<ratio=0.9>(x) })",
     "float32[2]", {1, 2}},
    {"ClipOneBound", 9, R"(
      (float[3] x) => (float[] y) { y = Clip<max=2.5>(x) })",
     "float32[3]", {1, 2, 2.5}},
    {"ClipLeavesMinOut", 13, R"(
      (float[3] x) => (float[] y) <float m = {2}> { y = Clip(x, "", m) })",
     "float32[3]", {1, 2, 2}},
    {"Pad", 10, R"(
      (float[1,2] x) => (float[] y) { y = Pad<pads=[0,1,0,2], value=7.0>(x) })",
     "float32[1,5]", {7, 1, 2, 7, 7}},
    {"SliceToHugeEnd", 9, R"(
      (float[2,3] x) => (float[] y) {
      y = Slice<starts=[-2], ends=[9223372036854775807], axes=[1]>(x) })",
     "float32[2,2]", {2, 3, 5, 6}},
    {"SliceBackToHugeEnd", 13, R"(
      (float[3] x) => (float[] y) <int64[1] s = {-1}, int64[1] e = {9223372036854775807}> {
      y = Slice(x, s, e, s, s) })",
     "float32[3]", {3, 2, 1}},
    {"EmptyAutoPad", 11, R"(
      (float[1,1,3] x, float[1,1,2] w) => (float[] y) { y = Conv<auto_pad="", pads=[1,0]>(x, w) })",
     "float32[1,1,3]", {2, 5, 8}},
    {"WholeOutputShape", 11, R"(
      (float[1,1,2] x, float[1,1,2] w) => (float[] y) {
      y = ConvTranspose<strides=[2], output_shape=[1,1,4]>(x, w) })",
     "float32[1,1,4]", {1, 2, 2, 4}},
    {"RoisOfSeveralSizes", 16, R"(
      (float[1,1,9,9] x) => (float[] y) <int64[4] i = {0,0,0,0},
      float[4,4] r = {0,0,9,9, 1,1,2,2, 0,2,7,3, 2,3,3,4}> { s = Sin(x) y = RoiAlign(s, r, i) })",
     "float32[4,1,1,1]", {-0.00136490073, -0.999990225, 0.000925183296, -0.988031626}},
    {"ShapeToHugeEnd", 15, R"(
      (float[2,3,4] x) => (int64[] y) { y = Shape<start=1, end=9223372036854775807>(x) })",
     "int64[2]", {3, 4}},
    {"SplitBySizes", 11, R"(
      (float[5] x) => (float[] b) { a, b = Split<split=[2,3]>(x) })",
     "float32[3]", {3, 4, 5}},
    {"SplitEqually", 13, R"(
      (float[6] x) => (float[] b) { a, b, c = Split(x) })",
     "float32[2]", {3, 4}},
    {"SqueezeAndUnsqueeze", 11, R"(
      (float[1,2,1] x) => (float[] y) {
      s = Squeeze<axes=[0]>(x) y = Unsqueeze<axes=[-1,1]>(s) })",
     "float32[2,1,1,1]", {1, 2}},
    {"TopK", 9, R"(
      (float[4] x) => (int64[] i) { v, i = TopK<k=2>(x) })",
     "int64[2]", {3, 2}},
    {"ReduceAxes", 12, R"(
      (float[2,2,2] x) => (float[] y) {
      s = ReduceSum<axes=[0]>(x) y = ReduceMean<axes=[-1], keepdims=0>(s) })",
     "float32[1,2]", {7, 11}},
    {"ReduceAll", 17, R"(
      (float[2,2] x) => (float[] y) { y = ReduceProd(x) })",
     "float32[1,1]", {24}},
    {"SoftmaxFlattens", 12, R"(
      (float[1,2,2] x) => (float[] y) { y = Softmax(x) })",
     "float32[1,2,2]", {0.0320586, 0.0871443, 0.236883, 0.643914}},
    {"SoftmaxOnOneAxis", 13, R"(
      (float[1,2,2] x) => (float[] y) { y = Softmax<axis=1>(x) })",
     "float32[1,2,2]", {0.119203, 0.119203, 0.880797, 0.880797}},
    {"LogSoftmaxFlattens", 11, R"(
      (float[2,2] x) => (float[] y) { y = LogSoftmax<axis=0>(x) })",
     "float32[2,2]", {-3.44019, -2.44019, -1.44019, -0.44019}},
    {"Scatter", 9, R"(
      (float[3] x, int64[1] i, float[1] u) => (float[] y) { y = Scatter(x, i, u) })",
     "float32[3]", {1, 1, 3}},
    {"UpsampleByAttribute", 7, R"(
      (float[1,1,1,2] x) => (float[] y) {
      y = Upsample<scales=[1.0,1.0,1.0,2.5]>(x) })",
     "float32[1,1,1,5]", {1, 1, 1, 2, 2}},
    {"UpsampleLinear", 9, R"(
      (float[1,1,1,2] x) => (float[] y) <float[4] s = {1,1,1,2}> {
      y = Upsample<mode="linear">(x, s) })",
     "float32[1,1,1,4]", {1, 1.5, 2, 2}},
    {"ResizeGrowsAndShrinks", 10, R"(
      (float[1,1,2,5] x) => (float[] y) <float[4] s = {1,1,1.5,0.6}> {
      y = Resize(x, s) })",
     "float32[1,1,3,3]", {1, 3, 5, 1, 3, 5, 6, 8, 10}},
    {"RoiAlignHasNoHalfPixel", 10, R"(
      (float[1,1,4,4] x) => (float[] y) <float[1,4] r = {0,0,2,2}, int64[1] b = {0}> {
      y = RoiAlign(x, r, b) })",
     "float32[1,1,1,1]", {6}},
    {"GridSampleBicubic", 16, R"(
      (float[1,1,3,3] x) => (float[] y) <float[1,1,1,2] g = {0.3,-0.2}> {
      y = GridSample<mode="bicubic">(x, g) })",
     "float32[1,1,1,1]", {4.91394}},
    {"GroupNormScalesGroups", 18, R"(
      (float[1,4,1] x, float[2] p) => (float[] y) {
      y = GroupNormalization<num_groups=2>(x, p, p) })",
     "float32[1,4,1]", {2.00272e-05, 1.99998, 4.00543e-05, 3.99996}},
    {"SameUpper", 11, R"(
      (float[1,1,1,4] x) => (float[] y) <float[1,1,1,2] w = {1,1}> {
      y = Conv<auto_pad="SAME_UPPER">(x, w) })",
     "float32[1,1,1,4]", {3, 5, 7, 4}},
    {"SameLower", 11, R"(
      (float[1,1,1,4] x) => (float[] y) <float[1,1,1,2] w = {1,1}> {
      y = Conv<auto_pad="SAME_LOWER">(x, w) })",
     "float32[1,1,1,4]", {1, 3, 5, 7}},
    {"SameCountsDilation", 11, R"(
      (float[1,1,1,5] x) => (float[] y) <float[1,1,1,3] w = {1,1,1}> {
      y = Conv<auto_pad="SAME_UPPER", dilations=[1,2]>(x, w) })",
     "float32[1,1,1,5]", {4, 6, 9, 6, 8}},  // By the specification.
    {"PaddingNeverWinsAMax", 12, R"(
      (float[1,1,1,3] x) => (float[] y) {
      n = Neg(x) y = MaxPool<auto_pad="SAME_UPPER", kernel_shape=[1,2], strides=[1,2]>(n) })",
     "float32[1,1,1,2]", {-1, -3}},
    {"CeilModeDropsAWindowOfPadding", 22, R"(
      (float[1,1,2,2] x) => (float[] y) {
      y = MaxPool<kernel_shape=[3,3], strides=[3,3], pads=[1,1,1,1], ceil_mode=1>(x) })",
     "float32[1,1,1,1]", {4}},
    {"DeformConvShiftsRowsFirst", 19, R"(
      (float[1,1,2,2] x, float[1,1,1,1] w) => (float[] y)
      <float[1,2,2,2] o = {1,1,1,1,0,0,0,0}, float[1,1,2,2] m = {1,1,1,1}> {
      y = DeformConv(x, w, o, "", m) })",
     "float32[1,1,2,2]", {3, 4, 0, 0}},
    {"MmcvShiftsRowsFirst", 11, R"(
      (float[1,1,2,2] x, float[1,1,1,1] w) => (float[] y)
      <float[1,2,2,2] o = {1,1,1,1,0,0,0,0}, float[1,1,2,2] m = {1,1,1,1}> {
      y = mmcv.MMCVModulatedDeformConv2d<stride=[1,1], padding=[0,0], dilation=[1,1],
      groups=1, deform_groups=1>(x, o, m, w) })",
     "float32[1,1,2,2]", {3, 4, 0, 0}},  // By the specification.
    {"ConstantsOfEachKind", 13, R"(
      () => (float[] y) {
      a = Constant<value_float=0.5>() b = Constant<value_floats=[1.0,2.0]>()
      c = Constant<value_int=3>() d = Constant<value_ints=[4,5]>()
      f = Add(a, b) i = Mul(c, d) j = Cast<to=1>(i) y = Add(f, j) })",
     "float32[2]", {13.5, 17.5}},
    {"ConstantOfShapeIsExact", 13, R"(
      (int64[2] x) => (int64[] y) <int64 k = {9007199254740992}> {
      c = ConstantOfShape<value=int64[1] {9007199254740993}>(x) y = Sub(c, k) })",
     "int64[1,2]", {1, 1}},
    {"UnsortedNodes", 13, R"(
      (float[2] x) => (float[] y) { y = Add(b, a) b = Mul(a, a) a = Neg(x) })",
     "float32[2]", {0, 2}},
    {"WeightListedAsInput", 8, R"(
      (float[2] x, float[2] w) => (float[] y) <float[2] w = {10,20}> { y = Add(x, w) })",
     "float32[2]", {11, 22}},
    {"OutputIsAnInput", 13, R"(
      (float[2] x) => (float[2] x) {})",
     "float32[2]", {1, 2}},
    {"FunctionOpTakesDefaults", 7, R"(
      (float[2] x) => (float[] y) { n = Neg(x) y = Selu<alpha=2.0>(n) })",
     "float32[2]", {-1.32834, -1.81701}},
    {"FunctionOpSeesComputedDType", 23, R"(
      (int32[2] x, double[2] s) => (double[] y) {
      d = Cast<to=11>(x) y = RMSNormalization(d, s) })",
     "float64[2]", {0.632454, 2.52982}},
    {"FunctionOpSeesDeclaredRank", 23, R"(
      (float[1,1,1,2] x, float[1,1,1] c) => (float[] y) <float[?,?,?,?] n> {
      n = Neg(x) y = RotaryEmbedding(n, c, c) })",
     "float32[1,1,1,2]", {1, -3}},
    {"LocalFunctionsNest", 18, R"(
      (float[2] x) => (float[] y) { t = local.Outer<slope=0.5>(x) y = local.Inner(t) }
      <domain: "local", opset_import: ["": 18, "local": 1]>
      Outer<slope>(a) => (b) { t = Neg(a) b = local.Inner<k: float = @slope>(t) }
      <domain: "local", opset_import: ["": 18, "local": 1]>
      Inner<k: float = 0.25>(a) => (b) { b = LeakyRelu<alpha: float = @k>(a) })",
     "float32[2]", {-0.125, -0.25}},
    {"LocalFunctionLeavesOperandsOut", 18, R"(
      (float[3] x) => (float[] y) <float m = {2}> { "", y = local.F(x, "", m) }
      <domain: "local", opset_import: ["": 18, "local": 1]>
      F(a, low, high) => (unused, b) { unused = Neg(a) b = Clip(a, low, high) })",
     "float32[3]", {1, 2, 2}},
    {"LocalFunctionReturnsItsInput", 18, R"(
      (float[2] x) => (float[] y) { a, b, c = local.F(x) y = Sum(a, b, c) }
      <domain: "local", opset_import: ["": 18, "local": 1]>
      F(a) => (a, n, n) { n = Mul(a, a) })",
     "float32[2]", {3, 10}},  // By the specification.
    {"LocalFunctionHasItsOwnOpset", 18, R"(
      (float[1,2,2] x) => (float[] y) { y = local.F(x) }
      <domain: "local", opset_import: ["": 11, "local": 1]>
      F(a) => (b) { b = ReduceMax<axes=[1]>(a) })",
     "float32[1,1,2]", {3, 4}},  // By the specification.
};
// clang-format on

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
          (float[2,2] x, string[1] s, seq(float[2]) q, bool c, int32[2] i, float[] u) => (float[] y) {
            a = Det(x) b = com.example.Mystery(a) d = local.F(b) e = Cast<to=17>(x)
            f = Relu<leak=1, tilt=2>(x) g = Pad<mode="spiral">(x, i) h = Sqrt(i)
            j = Resize<mode="area", nearest_mode="up">(x, "", x) k = Softmax<axis=1.5>(x)
            l = AffineGrid(x, i)
            y = If<then_branch = t () => (float[] r) { r = Tan(x) },
                   else_branch = o () => (float[] r) { r = Abs(x) }>(c) }
          <domain: "local", opset_import: ["": 20]> F(a) => (b) { b = Acosh(a) })")),
      AllOf(Names("ops: Acosh, AffineGrid (it needs If), Det, If, Tan, com.example.Mystery."),
            Names(R"(types: float8e4m3fn (Cast.to), sequence (input "q"), string (input "s").)"),
            Names("Relu.leak"), Names("Relu.tilt"), Names("spiral"), Names("Resize.mode"),
            Names("Resize.nearest_mode"), Names("Softmax.axis (must be int, got float)"),
            Names("Sqrt (the dtype of X"), Names(R"(input "u" (it must declare)")));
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
      {6, "y = Dropout<is_test=0>(x)", "Dropout.is_test"},
      {13, R"(t = Constant<value=bool {1}>() y = Dropout(x, "", t))", "Dropout.training_mode"},
      {9, "y, m, v, a, b = BatchNormalization(x, x, x, x, x)", "for training"},
      {15, "y = BatchNormalization<training_mode=1>(x, x, x, x, x)", "training_mode"},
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
