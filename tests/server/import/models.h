// Models in ONNX's text syntax, with what they give on inputs that count from 1.
#pragma once

#include <absl/log/check.h>
#include <absl/strings/str_cat.h>
#include <onnx/defs/parser.h>

#include <string>
#include <vector>

namespace opserve::client {

// `text` is a graph, and then any functions, which are of the domain `local`.
inline onnx::ModelProto Model(int opset, const std::string& text) {
  const std::string whole =
      absl::StrCat(R"(<ir_version: 10, opset_import: ["local": 1, "": )", opset, "]> g ", text);
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, whole.c_str());
  CHECK(status.IsOK()) << status.ErrorMessage();
  return model;
}

struct Case {
  const char* name;
  int opset;
  const char* text;
  const char* type;
  std::vector<double> values;
};

// The values are those of ONNX Runtime 1.26, unless they are marked.
// clang-format off
inline const Case kCases[] = {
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
    {"BatchNormTrainsIfItHasMoreOutputs", 9, R"(
      (float[2,2] x, float[2] p) => (float[] z) {
      y, m, v, sm, sv = BatchNormalization<epsilon=3.0, momentum=0.75>(x, p, p, p, p)
      flat = Flatten<axis=0>(y) rest = Concat<axis=0>(m, v, sm, sv) row = Flatten<axis=0>(rest)
      z = Concat<axis=1>(flat, row) })",
     "float32[1,12]", {0.5, 1, 1.5, 3, 1.25, 2.25, 1, 1.75, 2, 3, 1, 1}},  // By the specification.
    {"BatchNormTrainsPerCell", 6, R"(
      (float[2,1,2] x, float[1,2] p) => (float[] z) {
      y, m, v = BatchNormalization<is_test=0, spatial=0, epsilon=3.0, momentum=0.75>(x, p, p, p, p)
      rows = Flatten(y) z = Concat<axis=0>(rows, m, v) })",
     "float32[4,2]", {0.5, 1, 1.5, 3, 1.25, 2.25, 1, 1.75}},  // By the specification.
    {"HardmaxOfAllLaterAxes", 11, R"(
      (float[1,2,2] x) => (float[] y) { y = Hardmax(x) })",
     "float32[1,2,2]", {0, 0, 0, 1}},  // By the specification.
    {"OneHotOfANegativeIndex", 9, R"(
      (float[2] v) => (float[] y) <int32[2] i = {-1, 1}, int32 d = {2}> { y = OneHot(i, d, v) })",
     "float32[2,2]", {1, 1, 1, 2}},  // By the specification.
    {"ReduceLogSumWithAxesAttribute", 13, R"(
      (float[2,2] x) => (float[] y) { y = ReduceLogSum<axes=[1], keepdims=0>(x) })",
     "float32[2]", {1.098612, 1.94591}},  // By the specification.
    {"ErfOfIntegers", 9, R"(
      (int32[2] x) => (int32[] y) { square = Mul(x, x) far = Mul(square, square) y = Erf(far) })",
     "int32[2]", {0, 1}},  // By the specification.
    {"DTypesOfOutputsReachFunctionOps", 22, R"(
      (int64[2] x, double[1,2] d) => (double[] y) {
      n = TfIdfVectorizer<mode="TF", min_gram_length=1, max_gram_length=1, max_skip_count=0,
                          pool_int64s=[2, 7], ngram_counts=[0], ngram_indexes=[0, 1]>(x)
      root = Sqrt(n) wide = Cast<to=11>(root) eye = EyeLike(d) sum = Add(eye, wide)
      y = Softsign(sum) })",
     "float64[1,2]", {0.666667, 0}},  // By the specification.
    {"RotaryEmbeddingOfAnUndeclaredShape", 23, R"(
      (float[1,1,2] x, float[1,1,1] c) => (float[] y) {
      n = Neg(x) y = RotaryEmbedding<num_heads=1>(n, c, c) })",
     "float32[1,1,2]", {1, -3}},  // By the specification.
    {"LinearAttentionStateHasTheDTypeOfTheQuery", 27, R"(
      (float16[1,2,1] x) => (float16[] s) {
      y, s = LinearAttention<q_num_heads=1, kv_num_heads=1, update_rule="linear">(x, x, x) })",
     "float16[1,1,1,1]", {5}},  // By the specification.
    {"CrossEntropyIgnoresALabel", 13, R"(
      (float[2,2] x, float[2] w) => (float[] y) <int64[2] t = {-100, 1}> {
      y = SoftmaxCrossEntropyLoss<ignore_index=-100, reduction="sum">(x, t, w) })",
     "float32[]", {0.626523}},  // By the specification.
    {"DropoutMaskIsFloat", 7, R"(
      (float[2] x) => (float[] m) { y, m = Dropout<ratio=0.9>(x) })",
     "float32[2]", {1, 1}},  // By the specification.
    {"DropoutKeepsAll", 10, R"(
      (float[2] x) => (float[] y) { y = Dropout<ratio=0.9>(x) })",
     "float32[2]", {1, 2}},
    {"DropoutTrainsUnlessItIsATest", 6, R"(
      (float[2] x) => (float[] y) { y = Dropout<ratio=0.99999994, is_test=0>(x) })",
     "float32[2]", {0, 0}},  // By the specification, in all but one of 8 million runs.
    {"DftAxisIsOneByDefault", 17, R"(
      (float[1,2,1,1] x) => (float[] y) { y = DFT(x) })",
     "float32[1,2,1,2]", {3, 0, -1, 0}},  // By the specification.
    {"DftAxisIsAnAttribute", 19, R"(
      (float[2,1,1] x) => (float[] y) <int64 n = {4}> { y = DFT<axis=0, onesided=1>(x, n) })",
     "float32[3,1,2]", {3, 0, 1, -2, -1, 0}},  // By the specification.
    {"ADrawHasItsAttributesDType", 9, R"(
      (float[1] x) => (double[] y) {
      r = RandomUniform<shape=[2], low=3.0, high=4.0, dtype=11>() y = Clip<max=2.5>(r) })",
     "float64[2]", {2.5, 2.5}},  // By the specification.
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
    {"IfReadsOuterValuesThatComeLater", 13, R"(
      (float[2] x) => (float[] y) <bool c = {0}> {
      y = If<then_branch = t () => (float[] r) { r = Abs(x) },
             else_branch = e () => (float[] r) <float k = {10}> { m = Mul(n, k) r = Add(m, x) }>(c)
      n = Neg(x) })",
     "float32[2]", {-9, -18}},
    {"BranchesRepeatNamesAndFollowTheOpset", 9, R"(
      (float[3] x) => (float[] y) <bool yes = {1}, bool no = {0}> {
      a = If<then_branch = t () => (float[] r) { r = Clip<max=2.5>(x) },
             else_branch = e () => (float[] r) { r = Neg(x) }>(yes)
      y = If<then_branch = t () => (float[] r) { r = Neg(a) },
             else_branch = e () => (float[] r) {
               k = Constant<value=float[1] {2}>() s = Slice<starts=[1], ends=[3]>(a) r = Mul(s, k) }>(no) })",
     "float32[2]", {4, 5}},  // By the specification.
    {"BranchReturnsAnOuterValueTwice", 13, R"(
      (float[2] x) => (float[] y) <bool c = {1}> {
      a, "", b = If<then_branch = t () => (float[] x, float[] x, float[] x) {},
                    else_branch = e () => (float[] n, float[] n, float[] x) { n = Neg(x) }>(c)
      y = Add(a, b) })",
     "float32[2]", {2, 4}},  // By the specification.
    {"BodyShadowsAnOuterName", 13, R"(
      (float[2] x) => (float[] y) <int64 m = {3}> {
      t = Loop<body = b (int64 i, bool c, float[] x) => (bool d, float[] w) {
                 d = Identity(c) w = Add(x, x) }>(m, "", x)
      y = Sub(t, x) })",
     "float32[2]", {7, 14}},
    {"InnerBranchReadsTwoScopesUp", 16, R"(
      (float[2] x) => (float[] y) <int64 m = {3}, int64 one = {1}> {
      y = Loop<body = b (int64 i, bool c) => (bool d, float[] s) {
        d = Identity(c) second = Equal(i, one) real = Cast<to=1>(i)
        s = If<then_branch = t () => (float[] r) { r = Neg(x) },
               else_branch = e () => (float[] r) { r = Add(x, real) }>(second) }>(m, "") })",
     "float32[3,2]", {1, 2, -1, -2, 3, 4}},
    {"BodyTakesItsCounterAsAVector", 13, R"(
      (int64[1] x) => (int64[] y) <int64[1] m = {2}, bool[1] go = {1}> {
      y = Loop<body = b (int64[1] i, bool[1] c) => (bool[1] d, int64[] s) {
                 d = Identity(c) s = Concat<axis=0>(i, x) }>(m, go) })",
     "int64[2,2]", {0, 1, 1, 1}},
    {"LoopOverNoRowsGivesTheDeclaredType", 15, R"(
      (int32[0,3] x) => (int32[] y) {
      m = Shape<end=1>(x)
      y = Loop<body = b (int64 i, bool c) => (bool d, int32[3] row) {
                 d = Identity(c) row = Gather(x, i) }>(m, "") })",
     "int32[0,3]", {}},  // By the specification.
    {"FunctionsAndLoopsHoldEachOther", 18, R"(
      (float[2] x) => (float[] y) { t = local.Thrice<slope=0.5>(x) y = local.Thrice<slope=2.0>(t) }
      <domain: "local", opset_import: ["": 18, "local": 1]>
      Thrice<slope>(a) => (b) {
        m = Constant<value_int=3>()
        b = Loop<body = g (int64 i, bool c, float[] v) => (bool d, float[] w) {
          d = Identity(c) n = local.Minus(v, a) w = LeakyRelu<alpha: float = @slope>(n) }>(m, "", a) }
      <domain: "local", opset_import: ["": 18]>
      Minus(a, b) => (n) { n = Sub(a, b) })",
     "float32[2]", {1.5, 3}},
    {"FunctionOpSeesTheDTypeOfACarriedValue", 18, R"(
      (double[2] x) => (double[] y) <int64 m = {2}> {
      t = Loop<body = b (int64 i, bool c, double[] v) => (bool d, double[] w) {
                 d = Identity(c) w = Softsign(v) }>(m, "", x)
      y = Softsign(t) })",
     "float64[2]", {0.25, 0.285714}},  // By the specification.
    {"RnnOfOpset1", 6, R"(
      (float[2,1,1] x, float[1,1,1] w) => (float[] h) {
      y, h = RNN<hidden_size=1, output_sequence=1, activations=["Relu", "Tanh"]>(x, w, w) })",
     "float32[1,1,1]", {3}},  // By the specification.
    {"LstmGivesOnlyItsCellState", 14, R"(
      (float[2,1,1] x, float[1,4,1] w) => (float[] c) {
      "", "", c = LSTM<direction="reverse", activations=["Sigmoid", "Softsign", "Tanh"]>(x, w, w) })",
     "float32[1,1,1]", {1.50451}},
    {"GruLeavesInputsOut", 7, R"(
      (float[2,1,1] x, float[1,3,1] w) => (float[] h) <int32[1] n = {2}> {
      y, h = GRU<hidden_size=1>(x, w, w, "", n, "") })",
     "float32[1,1,1]", {0.336339}},
    {"ScanRunsBackwardAlongColumns", 16, R"(
      (float[2] s, float[2,3] x) => (float[] y) {
      last, y = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
                     scan_output_axes=[1], body = b (float[2] a, float[2] v) => (float[2] t, float[2] u) {
                       t = Add(a, v) u = Neg(t) }>(s, x) })",
     "float32[2,3]", {-4, -6, -7, -8, -13, -17}},
    {"LoopAppendsToASequence", 17, R"(
      (float[3,2] x) => (float[] y) {
      parts = SplitToSequence(x) n = SequenceLength(parts) o = Optional(parts) held = OptionalGetElement(o)
      all = Loop<body = b (int64 i, bool c, seq(float[]) s) => (bool d, seq(float[]) t) {
        d = Identity(c) p = SequenceAt(s, i) q = Neg(p) t = SequenceInsert(s, q) }>(n, "", held)
      fewer = SequenceErase(all) y = ConcatFromSequence<axis=1>(fewer) })",
     "float32[1,10]", {1, 2, 3, 4, 5, 6, -1, -2, -3, -4}},
    {"FunctionOpWithBranches", 20, R"(
      (float[2,2,3] x) => (float[] y) <int64[4] size = {2, 1, 1, 2}> { y = AffineGrid(x, size) })",
     "float32[2,1,2,2]", {2.5, 4, 3.5, 8, 5.5, 7, 12.5, 17}},
};
// clang-format on

}  // namespace opserve::client
