// Values worked out from the definitions, for the back end that the others are compared with.
#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "kernels/compiler/passes/vmap.h"
#include "kernels/reference/backend.h"
#include "tests/kernels/cpu/random_cases.h"
#include "tests/kernels/cpu/scalar_cases.h"
#include "tests/kernels/cpu/shared_cases.h"

namespace opserve::testing {
namespace {

using Values = std::vector<double>;
using enum DType;

class ReferenceTest : public ::testing::Test {
 protected:
  Value Feed(const TensorType& type, const Values& values) {
    return graph_.Feed(TensorOf(type, values));
  }
  Values ValuesOf(Value value) const {
    return RunGraph(*backend_, graph_, {value})->outputs[0].ToValues();
  }

  const std::unique_ptr<Backend> backend_ = reference::CreateBackend(UnmeteredHost());
  TestGraph graph_;
};

TEST_F(ReferenceTest, RoundsAndDivides) {
  const Value x = Feed({kFloat32, {4}}, {-2.5, 1.5, 2.5, 2.75});
  EXPECT_EQ(ValuesOf(graph_.Unary(Opcode::kRound, x)), (Values{-2, 2, 2, 3}));
  EXPECT_EQ(ValuesOf(graph_.Unary(Opcode::kFloor, x)), (Values{-3, 1, 2, 2}));
  EXPECT_EQ(ValuesOf(graph_.Binary(Opcode::kRemainder, Feed({kInt8, {4}}, {-7, 7, 7, -128}),
                                   Feed({kInt8, {4}}, {3, -3, 0, -1}))),
            (Values{-1, 1, 0, 0}));
}

TEST_F(ReferenceTest, EveryFunctionInEveryDType) { CheckScalarFunctions(*backend_); }

TEST_F(ReferenceTest, IntegersAtTheirEdges) { CheckIntegerEdges(*backend_); }

TEST_F(ReferenceTest, SelectIgnoresWhatItDoesNotChoose) { CheckSelect(*backend_); }

TEST_F(ReferenceTest, AnyProgramCanActivate) { CheckActivationPrograms(*backend_); }

TEST_F(ReferenceTest, NarrowOperandsGiveWideResults) { CheckNarrowOperands(*backend_); }

TEST_F(ReferenceTest, VmapKeepsTheWideResultOfNarrowOperands) {
  Builder slice;
  const Value row = slice.Input({kInt8, {1, 2}});
  const Value sum = slice.MatMul(row, slice.Full({kUint8, {2, 1}}, 200), kInt32);
  const TensorType rows{kInt8, {3, 1, 2}};
  const Graph all =
      ApplyVmap(std::move(slice).Finish({sum}), {3, {rows}, {0}}, Batching::kByRule, {}).value();
  opserve::Values values;
  for (Node node : all.nodes) {
    for (Value& input : node.inputs) input = values[input];
    values.push_back(Is<prim::Input>(node.primitive) ? Feed(rows, {127, 127, -128, 1, 0, 3})
                                                     : graph_.Add(std::move(node)));
  }
  EXPECT_EQ(ValuesOf(values[all.outputs[0]]), (Values{50800, -25400, 600}));
}

TEST_F(ReferenceTest, ArctangentOfKnownAngles) {
  using std::numbers::pi;
  const Value x = Feed({kFloat64, {4}}, {1, -std::numbers::sqrt3, INFINITY, 0});
  EXPECT_THAT(ValuesOf(graph_.Unary(Opcode::kAtan, x)),
              ::testing::Pointwise(::testing::DoubleEq(), Values{pi / 4, -pi / 3, pi / 2, 0}));
}

TEST_F(ReferenceTest, ZerosKeepTheirSigns) { CheckSignsOfZeros(*backend_); }

TEST_F(ReferenceTest, ScatterAppliesUpdatesInTurn) {
  const TensorType type{kInt8, {3, 2}};
  const opserve::Values inputs{Feed(type, {1, 2, 3, 4, 5, 6}), Feed({kInt64, {3}}, {2, 0, 2}),
                               Feed(type, {100, 9, -1, 7, 30, 8})};
  EXPECT_EQ(ValuesOf(graph_.Add(prim::Scatter{}, inputs, type)), (Values{-1, 7, 3, 4, 30, 8}));
  EXPECT_EQ(ValuesOf(graph_.Add(prim::Scatter{prim::Reduction::kSum}, inputs, type)),
            (Values{0, 9, 3, 4, 135 - 256, 23}));
  EXPECT_EQ(ValuesOf(graph_.Add(prim::Scatter{prim::Reduction::kMax}, inputs, type)),
            (Values{1, 7, 3, 4, 100, 9}));
}

TEST_F(ReferenceTest, CumSumRoundsEachSumOnce) {
  const TensorType type{kFloat16, {2, 3}};
  const Value x = Feed(type, {2048, 1, 1, 2, 3, 4});
  EXPECT_EQ(ValuesOf(graph_.Add(prim::CumSum{1}, {x}, type)), (Values{2048, 2048, 2050, 2, 5, 9}));
  EXPECT_EQ(ValuesOf(graph_.Add(prim::CumSum{0}, {x}, type)), (Values{2048, 1, 1, 2050, 4, 5}));
}

TEST_F(ReferenceTest, TopKKeepsTiesInOrderAndRanksNanHighest) {
  const Value x = Feed({kFloat32, {6}}, {0, 3, -NAN, -0.0, INFINITY, 3});
  EXPECT_EQ(ValuesOf(graph_.Add(prim::TopK{true}, {x}, {kInt64, {5}})), (Values{2, 4, 1, 5, 0}));
  EXPECT_EQ(ValuesOf(graph_.Add(prim::TopK{false}, {x}, {kInt64, {6}})),
            (Values{0, 3, 1, 5, 4, 2}));
}

// Box 1 is half of box 0, and box 2, whose corners are swapped, is three quarters of it.
TEST_F(ReferenceTest, SuppressDropsOnlyWhatIsPastAThreshold) {
  const Value boxes = Feed({kFloat32, {1, 4, 4}}, {0, 0, 1, 4, 0, 0, 1, 2, 1, 4, 0, 1, 5, 5, 6, 6});
  const Value scores = Feed({kFloat32, {1, 2, 4}}, {9, 7, 8, 1, 2, 2, 3, 4});
  const Value kept = graph_.Add(prim::Suppress{}, {boxes, scores, Feed({kFloat32, {2}}, {0.5, 1})},
                                {kInt64, {1, 2, 3}});
  EXPECT_EQ(ValuesOf(kept), (Values{0, 1, -1, 3, 2, 1}));
}

TEST(ReferenceRandomTest, GivesPhiloxsKnownAnswers) {
  CheckRandomBits(*reference::CreateBackend(UnmeteredHost()));
}

}  // namespace
}  // namespace opserve::testing
