// Each planted fault is named, and nothing else is.

#include <climits>
#include <cmath>

#include "kernels/cpu/conv/winograd_guard.h"
#include "kernels/diagnosis/compare.h"
#include "tests/kernels/diagnosis/fixture.h"
#include "tests/support/awkward_values.h"
#include "tests/support/misleading_weights.h"

namespace opserve::testing {
namespace {

using enum diagnosis::Verdict;
using diagnosis::Comparison;
using diagnosis::Reproducer;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

const RunOptions kFaulty{.backend = "faulty"};
const RunOptions kHalf{.backend = "cpu", .precision = Precision::kForceFp16};

template <typename Kind>
bool IsA(const KernelRequest& request) {
  return Is<Kind>(request.primitive);
}

TEST_F(DiagnosisTest, AWrongNodeStandsOutFromThoseThatInheritItsError) {
  fault_ = {IsA<prim::Pool>};
  TestNetwork net;
  const std::string x = net.Feed(Literal(Float32({1, 1, 2, 4}), {1, 2, 3, 4, 5, 6, 7, 8}));
  net.Op("Square", {net.Op("MaxPool", {net.Op("ReLU", {x})}, {{"kernel_size", Number(2)}})});
  const Comparison result = Compare(net, kFaulty);

  ASSERT_THAT(Findings(result), ElementsAre("wrong v1"));
  EXPECT_THAT(Verdicts(result), ElementsAre(kOk, kWrong, kInherited));
  // The pool gives 6, 7, 9 for 6, 7, 8.
  const diagnosis::Difference& own = result.nodes[1].own;
  EXPECT_EQ(own.error, 1.0 / 8);
  EXPECT_EQ(own.count_over_tolerance, 1);
  EXPECT_THAT(own.worst_index, ElementsAre(0, 0, 0, 2));
  EXPECT_EQ(std::pair(own.got, own.want), std::pair(9.0, 8.0));
  EXPECT_THAT(result.findings[0].heat_map->errors, ElementsAre(0, 0, 1.0 / 8));
  EXPECT_EQ(result.nodes[2].own.error, 0);
  EXPECT_EQ(result.nodes[2].total.error, (81.0 - 64) / 64);
  EXPECT_EQ(result.outputs.at(0).error, (81.0 - 64) / 64);
}

TEST_F(DiagnosisTest, AFaultOfOneInTenThousandShowsInALongSum) {
  fault_ = {IsA<prim::MatMul>, [](float value) { return value + 0.01f; }};
  TestNetwork net;  // Its results have a deviation of 32, and reach about 100.
  net.Op("MatMul", {net.Input(Float32({9, 1024})), net.Parameter(Float32({1024, 33}))});
  EXPECT_THAT(Findings(Compare(net, kFaulty)), ElementsAre("wrong v0"));
}

TEST_F(DiagnosisTest, WinogradWithoutItsGuardIsNamed) {
  for (const auto& [channels, side] : {std::array<int64_t, 2>{32, 32}, {3, 100}}) {
    for (const Awkward kind : {Awkward::kNonFinite, Awkward::kOutlier, Awkward::kSparse}) {
      TestNetwork net;
      const std::string x = net.Feed(AwkwardTensor(Float32({1, channels, side, side}), kind, 1));
      const std::string conv = net.Op("Conv2D", {x, net.Parameter(Float32({36, channels, 3, 3}))});
      net.spec.outputs = {net.Op("Abs", {conv}), conv};  // So that the two do not fuse.
      cpu::SetWinogradUnguarded(true);
      const Comparison result = Compare(net, {.backend = "cpu"});
      cpu::SetWinogradUnguarded(false);
      ASSERT_THAT(Findings(result), ElementsAre("wrong v0"))
          << channels << ", " << static_cast<int>(kind);
      EXPECT_THAT(result.findings[0].kernels, ElementsAre(HasSubstr("Winograd")));
    }
  }
}

TEST_F(DiagnosisTest, OnlyUnguardedWinogradIsNamedWhereLargeCellsAddLittle) {
  for (const auto& [name, x, weights, tolerance] :
       MisleadingConvs(Float32({1, 32, 32, 32}), Float32({32, 32, 3, 3}))) {
    if (tolerance.rtol == 0) continue;  // An inexact sum is within rounding.
    TestNetwork net;
    net.Op("Conv2D", {net.Feed(x), net.Parameter(weights)});
    EXPECT_THAT(Findings(Compare(net, {.backend = "cpu"})), IsEmpty()) << name;

    // A copy, since packed weights are cached.
    net.spec.parameters[0].tensor = Literal(weights.type(), weights.ToValues());
    cpu::SetWinogradUnguarded(true);
    const Comparison result = Compare(net, {.backend = "cpu"});
    cpu::SetWinogradUnguarded(false);
    EXPECT_THAT(Findings(result), ElementsAre("wrong v0")) << name;
  }
}

TEST_F(DiagnosisTest, AnInfinityIsNamedWhereNoOrderOfTheSumOverflows) {
  fault_ = {IsA<prim::MatMul>, [](float) { return INFINITY; }};
  TestNetwork net;
  net.Op("MatMul", {net.Feed(Literal(Float32({1, 2}), {2e38, -1e38})),
                    net.Parameter(Literal(Float32({2, 1}), {1, 1}))});
  EXPECT_THAT(Findings(Compare(net, kFaulty)), ElementsAre("wrong v0"));
}

TEST_F(DiagnosisTest, NoValueInAnotherRowHidesAFaultInAProduct) {
  fault_ = {IsA<prim::MatMul>};
  for (const double other : {1e20, double{INFINITY}, double{NAN}}) {
    TestNetwork net;
    net.Op("MatMul",
           {net.Feed(Literal(Float32({2, 2}), {other, 1, 2, 3})), net.Parameter(Float32({2, 9}))});
    const Comparison result = Compare(net, kFaulty);
    EXPECT_THAT(Findings(result), ElementsAre("wrong v0")) << other;
    EXPECT_LT(result.outputs.at(0).tolerance, INFINITY);
  }
}

TEST_F(DiagnosisTest, AKernelThatDropsANaNIsNamed) {
  fault_ = {[](const KernelRequest&) { return true; }, [](float) { return 0.0f; }};
  for (const std::string op : {"ReLU", "ReLU6", "MaxPool", "ReduceProd"}) {
    TestNetwork net;
    net.Op(op, {net.Feed(Literal(Float32({1, 1, 1, 2}), {1, NAN}))});
    const Comparison result = Compare(net, kFaulty);
    EXPECT_THAT(Findings(result), ElementsAre("wrong v0")) << op;
    EXPECT_LT(result.outputs.at(0).tolerance, INFINITY);
  }
}

TEST_F(DiagnosisTest, AHugeValueDoesNotHideAFaultBesideIt) {
  fault_ = {IsA<prim::Map>};
  TestNetwork net;
  net.Op("Add", {net.Feed(Floats({1, 2, 3})), net.Feed(Floats({-1e30, 0, 0}))});
  EXPECT_THAT(Findings(Compare(net, kFaulty)), ElementsAre("wrong v0"));
}

TEST_F(DiagnosisTest, ANaNInTheReferenceDoesNotHideAFaultBesideIt) {
  fault_ = {IsA<prim::Map>, [](float) { return NAN; }};
  TestNetwork net;
  net.Op("Exp", {net.Feed(Floats({NAN, 1, -INFINITY}))});
  const Comparison result = Compare(net, kFaulty);
  EXPECT_THAT(Findings(result), ElementsAre("wrong v0"));
  EXPECT_EQ(result.first_non_finite, "v0");
  EXPECT_EQ(result.first_non_finite_in_reference, "v0");
}

TestNetwork ConvNormRelu() {
  TestNetwork net;
  const std::string conv =
      net.Op("Conv2D", {net.Input(Float32({1, 19, 9, 7})), net.Parameter(Float32({21, 19, 3, 3}))});
  const auto vector = [&] { return net.Parameter(Float32({21})); };
  const std::string gamma = net.Parameter(Floats(std::vector<double>(21, 0.9)));
  const std::string variance = net.Parameter(Floats(std::vector<double>(21, 2)));
  net.Op("Neg",
         {net.Op("ReLU", {net.Op("BatchNorm", {conv, gamma, vector(), vector(), variance})})});
  return net;
}

TEST_F(DiagnosisTest, AGroupThatIsWrongOnlyWhenFusedIsNamed) {
  fault_ = {[](const KernelRequest& request) {
    const Epilogue* epilogue = EpilogueOf(request.primitive);
    return epilogue != nullptr && epilogue->bias && epilogue->ActivationIs(Opcode::kRelu);
  }};
  const Comparison result = Compare(ConvNormRelu(), kFaulty);
  ASSERT_THAT(Findings(result), ElementsAre("wrong v0 v1 v2"));
  EXPECT_EQ(result.findings[0].output, "v2");
  EXPECT_THAT(Verdicts(result), Each(kOk));

  const Reproducer reproducer = Reproduce(ConvNormRelu(), kFaulty);
  EXPECT_TRUE(reproducer.fails);
  EXPECT_THAT(reproducer.network.nodes, SizeIs(3));
  const auto run = [&](const std::string& backend) {
    const auto network = Network::Create(reproducer.network).value();
    return TensorsMatch(engine().Run(*network, reproducer.inputs, {backend})->outputs[0],
                        reproducer.expected[0],
                        {reproducer.tolerance.rtol, reproducer.tolerance.atol});
  };
  EXPECT_FALSE(run("faulty"));
  EXPECT_TRUE(run("cpu"));
}

TEST_F(DiagnosisTest, ANodeThatIsWrongOnlyInItsRealLayoutIsNamed) {
  fault_ = {[](const KernelRequest& request) {
    return IsA<prim::Pool>(request) && !request.inputs[0].is_row_major();
  }};
  TestNetwork net;
  const std::string x = net.Op("Tanh", {net.Input(Float32({1, 6, 5, 8}))});
  const std::string image = net.Op("onnx.Transpose", {x}, {{"perm", List({0, 3, 1, 2})}});
  net.Op("Neg", {net.Op("MaxPool", {image}, {{"kernel_size", Number(2)}})});
  EXPECT_THAT(Findings(Compare(net, kFaulty)), ElementsAre("wrong v2"));

  const Reproducer reproducer = Reproduce(net, kFaulty);
  EXPECT_TRUE(reproducer.fails);
  EXPECT_THAT(reproducer.network.nodes, SizeIs(2));  // The transpose comes along.
}

TEST_F(DiagnosisTest, APlanThatIsWrongThoughEveryStepIsRightDiverges) {
  // The compiler folds the norm's scale into the weights with a kernel that no run uses.
  fault_ = {[](const KernelRequest& request) {
    return IsA<prim::Map>(request) && request.inputs.size() > 1 &&
           request.output.shape == Dims{21, 19, 3, 3};
  }};
  EXPECT_THAT(Findings(Compare(ConvNormRelu(), kFaulty)), ElementsAre("wrong"));
  EXPECT_TRUE(Reproduce(ConvNormRelu(), kFaulty).fails);
}

TEST_F(DiagnosisTest, AFaultInAFoldedConstantIsNamed) {
  fault_ = {IsA<prim::Reduce>};
  TestNetwork net;
  net.Op("Mul", {net.Input(Float32({4})), net.Op("ReduceSum", {net.Parameter(Float32({9}))})});
  for (const std::string backend : {"faulty", "fake"})
    EXPECT_THAT(Findings(Compare(net, {backend})), ElementsAre("wrong v0"));
}

TEST_F(DiagnosisTest, AFaultUnderVmapIsNamedAndReproduced) {
  fault_ = {IsA<prim::Reduce>};
  TestNetwork net;
  const std::string x = net.Input(Float32({4, 3, 5}));
  net.spec.inputs[0].type.shape = {4, 5};
  net.Op("Neg", {net.Op("ReduceSum", {net.Op("Abs", {x})}, {{"axis", Number(0)}})});
  const RunOptions options{.backend = "faulty", .vmap = Vmap{{1}, {1}}};
  EXPECT_THAT(Findings(Compare(net, options)), ElementsAre("wrong v1"));
  const Reproducer reproducer = Reproduce(net, options);
  EXPECT_TRUE(reproducer.fails);
  EXPECT_THAT(reproducer.expected.at(0).shape(), ElementsAre(3, 5));
}

TEST_F(DiagnosisTest, AFaultThatChangesAShapeOrFailsTheRunIsStillNamed) {
  fault_ = {[](const KernelRequest& request) {
    return NameOf(request.primitive).starts_with("Relu") && request.output.dtype == DType::kFloat32;
  }};
  TestNetwork net;
  const std::string kept = net.Op("ReLU", {net.Feed(Floats({1, -1, 2, -3}))});
  const std::string where = net.Op("onnx.NonZero", {kept});
  net.Op("onnx.Gather", {net.Parameter(Floats({5, 6, 7})), where});
  net.spec.outputs = {"v0", "v2"};
  const Comparison result = Compare(net, kFaulty);
  EXPECT_THAT(Findings(result), ElementsAre("wrong v0"));
  EXPECT_THAT(Verdicts(result), ElementsAre(kWrong, kInherited, kInherited));
  EXPECT_TRUE(result.nodes[1].total.shapes_differ);
  EXPECT_THAT(result.outputs, IsEmpty());
}

TEST_F(DiagnosisTest, OnlyTheFirstNodeThatOverflowsIsGuilty) {
  TestNetwork net;
  const std::string square = net.Op("Square", {net.Op("Abs", {net.Feed(Floats({2, -300}))})});
  net.Op("Neg", {net.Op("Sqrt", {net.Op("Neg", {net.Op("Neg", {square})})})});
  for (const std::string backend : {"cpu", "fake", "reference"}) {
    const Comparison result =
        Compare(net, {.backend = backend, .precision = Precision::kForceFp16});
    EXPECT_THAT(Findings(result), ElementsAre("overflow v1")) << backend;
    EXPECT_THAT(Verdicts(result),
                ElementsAre(kOk, kOverflow, kInherited, kInherited, kInherited, kInherited));
    EXPECT_EQ(result.first_non_finite, "v1");
    EXPECT_EQ(std::pair(result.nodes[1].own.got, result.nodes[1].own.want),
              std::pair(HUGE_VAL, 90000.0));
    EXPECT_EQ(result.nodes[3].own.error, 0);
  }
}

TEST_F(DiagnosisTest, AnInputThatFloat16CannotHoldBlamesItsReader) {
  TestNetwork net;
  net.Op("Sqrt", {net.Feed(Floats({1e6}))});
  EXPECT_THAT(Findings(Compare(net, kHalf)), ElementsAre("overflow v0"));
}

TEST_F(DiagnosisTest, AnInputThatIsAnOutputCanOverflowWithNoNode) {
  TestNetwork net;
  net.spec.outputs = {net.Feed(Floats({1e6}))};
  EXPECT_THAT(Findings(Compare(net, kHalf)), ElementsAre("overflow"));
  EXPECT_TRUE(Reproduce(net, kHalf).fails);
}

TEST_F(DiagnosisTest, AResultThatFloat16LosesIsImprecise) {
  TestNetwork cancels;  // float16 steps by 2 here.
  cancels.Op("Sub", {cancels.Feed(Floats({3000.5, 3000.25})), cancels.Feed(Floats({3000, 3000}))});
  EXPECT_THAT(Findings(Compare(cancels, kHalf)), ElementsAre("imprecise v0"));

  TestNetwork underflows;
  underflows.Op("Sqrt", {underflows.Op("Square", {underflows.Feed(Floats({1e-4, 1.5e-4}))})});
  const Comparison result = Compare(underflows, kHalf);
  ASSERT_THAT(Findings(result), ElementsAre("imprecise v0"));
  EXPECT_THAT(result.findings[0].explanation, HasSubstr("too small"));
}

TEST_F(DiagnosisTest, AnUnderflowBesideALargeValueIsGuiltyOnceItMatters) {
  TestNetwork net;
  const std::string x = net.Feed(Floats({1, 1e-4, 1e-4, 1e-4}));
  const std::string root = net.Op("Sqrt", {net.Op("Square", {x})});
  EXPECT_THAT(Findings(Compare(net, kHalf)), IsEmpty());
  net.Op("Div", {root, x});
  const Comparison result = Compare(net, kHalf);
  EXPECT_THAT(Findings(result), ElementsAre("imprecise v0"));
  EXPECT_THAT(Verdicts(result), ElementsAre(kImprecise, kOk, kInherited));
  EXPECT_TRUE(Reproduce(net, kHalf).fails);
}

TEST_F(DiagnosisTest, ANaNThatOnlyTheErrorsOfSeveralNodesGiveIsNamed) {
  TestNetwork net;  // In float16, 2050.875 - (2049.5 + 1.25) is 2050 - 2052.
  const auto feed = [&](double first, double rest) {
    std::vector<double> values(20, rest);
    values[0] = first;
    return net.Feed(Floats(values));
  };
  const std::string low = net.Op("Add", {feed(2049.5, 1), feed(1.25, 1)});
  net.Op("Sqrt", {net.Op("Sub", {feed(2050.875, 4000), low})});
  EXPECT_THAT(Findings(Compare(net, kHalf)), ElementsAre("overflow v2"));
  EXPECT_TRUE(Reproduce(net, kHalf).fails);
}

TEST_F(DiagnosisTest, AGivenToleranceReplacesTheDefault) {
  fault_ = {IsA<prim::Map>, [](float value) { return value * 1.001f; }};
  TestNetwork net;
  net.Op("Exp", {net.Feed(Floats({0.1, 0.2}))});
  EXPECT_THAT(Findings(Compare(net, kFaulty)), ElementsAre("wrong v0"));
  EXPECT_THAT(Findings(Compare(net, kFaulty, {{.rtol = 1e-2}})), IsEmpty());
  EXPECT_THAT(Findings(Compare(net, kHalf)), IsEmpty());
  EXPECT_THAT(Findings(Compare(net, kHalf, {{.rtol = 1e-6}})), ElementsAre("imprecise v0"));
}

TEST_F(DiagnosisTest, TheReferenceAgainstItselfIsLabelled) {
  const Comparison result = Compare(ConvNormRelu(), {.backend = "reference"});
  EXPECT_TRUE(result.is_self_comparison);
  EXPECT_THAT(Verdicts(result), Each(kUnchecked));
  EXPECT_FALSE(Compare(ConvNormRelu(), {.backend = "cpu"}).is_self_comparison);
  EXPECT_FALSE(Compare(ConvNormRelu(), {"reference", Precision::kForceFp16}).is_self_comparison);
}

TEST_F(DiagnosisTest, ABadRequestFailsAsARunDoes) {
  TestNetwork net;
  net.Op("onnx.Gather",
         {net.Op("Neg", {net.Feed(Floats({1, 2}))}), net.Feed(Literal({DType::kInt64, {1}}, {2}))});
  const auto network = net.Create().value();
  EXPECT_THAT(diagnosis::Compare({engine(), *network, net.inputs, {"cpu"}}),
              FailsWith(Reason::kIndexOutOfRange, "node 1"));
  EXPECT_THAT(diagnosis::Compare({engine(), *network, {}, {"cpu"}}),
              FailsWith(Reason::kInvalidRequest, "2 inputs"));
}

TEST_F(DiagnosisTest, ACancelledComparisonStops) {
  const TestNetwork net = ConvNormRelu();
  const auto network = net.Create().value();
  int checks = 0, limit = INT_MAX;
  const diagnosis::Subject subject{engine(),   *network,
                                   net.inputs, {"cpu"},
                                   {},         {.is_cancelled = [&] { return ++checks > limit; }}};
  ASSERT_OK(diagnosis::Compare(subject));
  limit = std::exchange(checks, 0) / 2;
  EXPECT_THAT(diagnosis::Compare(subject), FailsWith(Reason::kCancelled, ""));
  EXPECT_EQ(checks, limit + 1);
}

}  // namespace
}  // namespace opserve::testing
