// A node with subgraphs is compared as one op.

#include "tests/kernels/diagnosis/fixture.h"

namespace opserve::testing {
namespace {

using enum diagnosis::Verdict;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

const RunOptions kFaulty{.backend = "faulty"};

Tensor Flag(bool value) { return Literal({DType::kBool, {}}, {value ? 1.0 : 0.0}); }

// Abs, then an If that gives the sum or the roots, then Neg.
TestNetwork Branching(bool takes_sum) {
  TestNetwork net;
  const std::string x = net.Op("Abs", {net.Input(Float32({4, 9}))});
  const std::string y = net.Op("onnx.If", {net.Feed(Flag(takes_sum)), x});
  net.spec.nodes.back().subgraphs = {{"then_branch", {"a"}, {{"ReduceSum", {"a"}, {"b"}}}, {"b"}},
                                     {"else_branch", {"a"}, {{"Sqrt", {"a"}, {"b"}}}, {"b"}}};
  net.Op("Neg", {y});
  return net;
}

// Repeats h = tanh(h) w + b, whose weights are large enough to make it chaotic.
TestNetwork Recurrent(int iterations) {
  TestNetwork net;
  const std::string count =
      net.Parameter(Literal({DType::kInt64, {}}, {static_cast<double>(iterations)}));
  net.Op("onnx.Loop",
         {count, net.Parameter(Flag(true)), net.Input(Float32({3, 40})),
          net.Parameter(Float32({40, 40})), net.Parameter(Float32({40}))},
         {{"captured", Number(2)}});
  net.spec.nodes.back().subgraphs = {{"body",
                                      {"i", "go", "h", "w", "b"},
                                      {{"onnx.Tanh", {"h"}, {"t"}},
                                       {"onnx.MatMul", {"t", "w"}, {"p"}},
                                       {"onnx.Add", {"p", "b"}, {"next"}}},
                                      {"go", "next"}}};
  return net;
}

TEST_F(DiagnosisTest, AFaultInABranchIsItsNodesOnlyIfTheBranchRuns) {
  fault_ = {[](const KernelRequest& request) { return Is<prim::Reduce>(request.primitive); }};
  EXPECT_THAT(Findings(Compare(Branching(false), kFaulty)), IsEmpty());
  const diagnosis::Comparison result = Compare(Branching(true), kFaulty);
  EXPECT_THAT(Findings(result), ElementsAre("wrong v1"));
  EXPECT_THAT(Verdicts(result), ElementsAre(kOk, kWrong, kInherited));
  EXPECT_THAT(result.nodes[1].kernels, Contains(HasSubstr("reduce")));

  const diagnosis::Reproducer reproducer = Reproduce(Branching(true), kFaulty);
  EXPECT_TRUE(reproducer.fails);
  ASSERT_THAT(reproducer.network.nodes, SizeIs(1));
  EXPECT_THAT(reproducer.network.nodes[0].subgraphs, SizeIs(2));
}

TEST_F(DiagnosisTest, SlicesThatBranchApartAreCompared) {
  fault_ = {[](const KernelRequest& request) { return NameOf(request.primitive) == "Sqrt"; }};
  TestNetwork net = Branching(true);
  net.spec.nodes[1].subgraphs[0].nodes[0].op = "Square";
  net.inputs[1] = Literal({DType::kBool, {3}}, {1, 0, 1});
  const Vmap vmap{{std::nullopt, 0}, {0}};
  EXPECT_THAT(Findings(Compare(net, {.backend = "cpu", .vmap = vmap})), IsEmpty());
  EXPECT_THAT(Findings(Compare(net, {.backend = "faulty", .vmap = vmap})), ElementsAre("wrong v1"));
}

TEST_F(DiagnosisTest, ALoopThatMagnifiesRoundingIsClean) {
  for (const std::string backend : {"cpu", "fake"}) {
    for (const int iterations : {0, 1, 60}) {
      EXPECT_THAT(Findings(Compare(Recurrent(iterations), {backend})), IsEmpty())
          << backend << ", " << iterations;
    }
  }
  EXPECT_THAT(Verdicts(Compare(Recurrent(60), {"cpu"})), ElementsAre(kSensitive));
}

TEST_F(DiagnosisTest, AFaultInALoopIsNamedOnce) {
  fault_ = {[](const KernelRequest& request) { return Is<prim::MatMul>(request.primitive); }};
  EXPECT_THAT(Findings(Compare(Recurrent(60), kFaulty)), ElementsAre("wrong v0"));
  EXPECT_TRUE(Reproduce(Recurrent(60), kFaulty).fails);
}

}  // namespace
}  // namespace opserve::testing
