// What finite differences of ops cannot show: gradients at ties and zeros, of integers, and of
// primitives in forms that no op emits. The values are worked out by hand.

#include "kernels/ops/lib/gradient.h"

#include <cmath>

#include "kernels/compiler/passes/simplify.h"
#include "kernels/ops/lib/conv.h"
#include "kernels/reference/backend.h"
#include "tests/support/graph_testing.h"
#include "tests/support/status_testing.h"

namespace opserve::ops {
namespace {

using enum DType;
using enum Opcode;
using prim::Reduction;
using Inputs = std::span<const Expr>;
using Numbers = std::vector<double>;
using Lists = std::vector<Numbers>;
using Function = std::function<Expr(Inputs)>;

class GradientTest : public ::testing::Test {
 protected:
  Expr Input(Dims shape, const Numbers& values, DType dtype = kFloat64) {
    return {graph_, graph_.Feed(Tensor::FromValues({dtype, std::move(shape)}, values).value())};
  }
  Expr Input(const Numbers& values) { return Input({std::ssize(values)}, values); }

  // With the cotangent 1, 2, 3, ... in row-major order.
  Exprs Gradients(const Function& function, Inputs primals) {
    const TensorType type = function(primals).type();
    const Expr cotangent = (Arange(graph_, type.element_count()) + 1).Reshape(type.shape);
    return Vjp([&](Inputs x) { return Exprs{function(x)}; }, primals, {&cotangent, 1}).value();
  }

  Lists Of(const Function& function, const Exprs& primals) {
    const auto reference = reference::CreateBackend(UnmeteredHost(), 1);
    const testing::GraphRun run =
        RunGraph(*reference, graph_, ValuesOf(Gradients(function, primals))).value();
    Lists lists;
    for (const Tensor& output : run.outputs) {
      EXPECT_EQ(output.type(), primals[lists.size()].type());
      lists.push_back(output.ToValues());
    }
    return lists;
  }

  Function Scattering(std::optional<Reduction> reduction, const Dims& rows) {
    return [=, this](Inputs x) {
      return Emit(prim::Scatter{reduction}, {x[0], Ints(graph_, rows), x[1]}, x[0].type());
    };
  }

  testing::TestGraph graph_;
};

TEST_F(GradientTest, EachPrimalIsItsOwnVariable) {
  const Expr x = Input({3, 5});
  EXPECT_EQ(Of([](Inputs v) { return v[0] * v[1] * v[1]; }, {x, x}), (Lists{{9, 50}, {18, 100}}));
  EXPECT_EQ(Of([&](Inputs v) { return v[0] * x; }, {x}), (Lists{{3, 10}}));
  EXPECT_EQ(Of([](Inputs v) { return v[0]; }, {x, x}), (Lists{{1, 2}, {0, 0}}));
  EXPECT_EQ(Of([&](Inputs v) { return v[0] * x; }, {x.Scalar(7)}), (Lists{{13}}));
  EXPECT_EQ(Of([](Inputs v) { return v[0].Flat(); }, {x.Reshape({2, 1})}), (Lists{{1, 2}}));
}

TEST_F(GradientTest, NothingPassesAStopAComparisonOrAnInteger) {
  const Expr x = Input({3, 5});
  EXPECT_EQ(Of([](Inputs v) { return v[0] * StopGradient(v[0]); }, {x}), (Lists{{3, 10}}));
  EXPECT_EQ(Of([](Inputs v) { return Less(v[0], 4); }, {x}), (Lists{{0, 0}}));
  EXPECT_EQ(Of([](Inputs v) { return (v[0].Cast(kInt32) / 2).Cast(kFloat64); }, {x}),
            (Lists{{0, 0}}));
  const auto slope = [&](Inputs x) {
    return Gradients([](Inputs v) { return v[0] * v[0] * StopGradient(v[0]); }, x)[0];
  };
  EXPECT_EQ(Of(slope, {x}), (Lists{{6, 40}}));
}

TEST_F(GradientTest, IntegersAndBoolsGetSums) {
  const auto repeat = [&](Inputs v) { return v[0].Gather(Ints(graph_, {2, -1, 0}), 0); };
  EXPECT_EQ(Of(repeat, {Input({3}, {7, 8, 9}, kInt16)}), (Lists{{3, 0, 3}}));
  EXPECT_EQ(Of(repeat, {Input({3}, {0, 0, 1}, kBool)}), (Lists{{1, 0, 1}}));
  EXPECT_EQ(Of([](Inputs v) { return v[0].Apply(kPow, 3); }, {Input({2}, {2, -3}, kInt32)}),
            (Lists{{12, 54}}));
}

TEST_F(GradientTest, EmptyTensorsGiveZeros) {
  const Expr none = Input({0, 2}, {}), row = Input({1, 2}, {3, 5});
  EXPECT_EQ(Of([](Inputs v) { return v[0] * v[1]; }, {none, row}), (Lists{{}, {0, 0}}));
  EXPECT_EQ(Of([](Inputs v) { return Concat(v, 0); }, {none, row}), (Lists{{}, {1, 2}}));
}

TEST_F(GradientTest, TiesShareEqually) {
  EXPECT_EQ(Of([](Inputs v) { return Max(v[0], v[1]); }, {Input({1, 2, 3}), Input({2})}),
            (Lists{{0, 1, 3}, {2}}));
  EXPECT_EQ(Of([](Inputs v) { return v[0].Reduce(Reduction::kMin, {1}); },
               {Input({2, 3}, {1, 4, 1, 5, 2, 3})}),
            (Lists{{0.5, 0, 0.5, 0, 2, 0}}));
  EXPECT_EQ(
      Of(Scattering(Reduction::kMax, {1, 1, 0}), {Input({2, 1}, {9, 4}), Input({3, 1}, {4, 3, 1})}),
      (Lists{{1, 1}, {1, 0, 0}}));
}

TEST_F(GradientTest, ProductsAreExactAtZeros) {
  const auto product = [](Inputs v) { return v[0].Reduce(Reduction::kProd, {1}); };
  const Expr x = Input({3, 3}, {2, 3, 5, 2, 0, 5, 0, 0, 5});
  EXPECT_EQ(Of(product, {x}), (Lists{{15, 10, 6, 0, 20, 0, 0, 0, 0}}));
  EXPECT_EQ(Of([&](Inputs v) { return Gradients(product, v)[0]; }, {Input({1, 3}, {0, 0, 5})}),
            (Lists{{10, 5, 0}}));
  EXPECT_EQ(Of(Scattering(Reduction::kProd, {0, 0, 1, 1}),
               {Input({2, 1}, {2, 3}), Input({4, 1}, {0, 5, 0, 0})}),
            (Lists{{0, 0}, {10, 0, 0, 0}}));
}

TEST_F(GradientTest, OnlyTheLastReplacementCounts) {
  EXPECT_EQ(
      Of(Scattering(std::nullopt, {2, 0, 2}), {Input({3, 1}, {7, 8, 9}), Input({3, 1}, {4, 5, 6})}),
      (Lists{{0, 2, 0}, {0, 1, 3}}));
}

TEST_F(GradientTest, PadSkipsWhatLiesBetween) {
  const auto spread = [&](Inputs v) { return v[0].Wrap(graph_.Pad(v[0].value(), {1}, {2}, {2})); };
  EXPECT_EQ(Of(spread, {Input({7, 8, 9})}), (Lists{{2, 5, 8}}));
}

TEST_F(GradientTest, SlicesMayOverlapOrLeaveGaps) {
  const auto pieces = [](Inputs v) {
    return Concat(Exprs{v[0].Slice(0, 4, 1), v[0].Slice(0, 1, 2), v[0].Slice(0, 2, 1)}, 0);
  };
  EXPECT_EQ(Of(pieces, {Input({0, 0, 0, 0, 0, 0})}), (Lists{{0, 2, 7, 0, 1, 0}}));
}

TEST_F(GradientTest, AnUnchosenBranchGetsZeroWhateverTheCotangent) {
  const auto root = [](Inputs v) { return v[0].Apply(kRelu).Apply(kSqrt); };
  EXPECT_EQ(Of(root, {Input({-1, 4})}), (Lists{{0, 0.5}}));
  EXPECT_EQ(Of([](Inputs v) { return v[0].Apply(kGelu); }, {Input({2}, {-6e4, 6e4}, kFloat16)}),
            (Lists{{0, 2}}));
}

TEST_F(GradientTest, FusedWorkIsTakenApart) {
  const auto dense = [](Inputs v) {
    const Epilogue epilogue{true, true, testing::Activation(kRelu)};
    return Emit(prim::MatMul{epilogue}, {v[0], v[1], v[2], v[3]}, v[3].type());
  };
  EXPECT_EQ(
      Of(dense, {Input({1, 1}, {2}), Input({1, 2}, {-3, 5}), Input({1, 1}), Input({1, 2}, {1, 1})}),
      (Lists{{10}, {0, 4}, {0, 2}, {0, 2}}));
  const auto sum_of_squares = [](Inputs v) {
    const Program square{{{kInput, kFloat64}, {kMul, kFloat64}}};
    return Emit(prim::Reduce{Reduction::kSum, {0}, {2}, square}, {v[0]}, {kFloat64, {1}});
  };
  EXPECT_EQ(Of(sum_of_squares, {Input({3, 5})}), (Lists{{6, 10}}));
}

// Offsets start as zeros in training, so this is the first gradient that they get.
TEST_F(GradientTest, AShiftOfZeroFollowsTheSlopeToTheNextElement) {
  const Window point{{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
  const Expr x = Input({1, 1, 1, 2}, {3, 7}), weight = Input({1, 1, 1, 1}, {1});
  const auto conv = [&](Inputs v) { return DeformConv(x, weight, v[0], {}, point, 1, 1); };
  EXPECT_EQ(Of(conv, {Input({1, 3, 1, 2}, {0, 0, 0, 0, 1, 1})}), (Lists{{4, -14, -3, -14, 3, 14}}));
}

TEST_F(GradientTest, TheForwardWorkMergesWithThatOnThePrimals) {
  const Expr x = Input({2, 1}, {3, 5}).Transpose({1, 0});
  const auto function = [](Inputs v) { return v[0].Transpose({1, 0}).Apply(kExp); };
  const Values outputs = {function({&x, 1}).value(), Gradients(function, {&x, 1})[0].value()};
  const Graph graph = Simplify(Builder(graph_).Finish(outputs));
  EXPECT_EQ(std::ranges::count(graph.nodes, "Exp",
                               [](const Node& node) { return NameOf(node.primitive); }),
            1);
}

TEST_F(GradientTest, RefusesAPluginsKernelAndAWrongCotangent) {
  const Expr x = Input({3, 5});
  const auto custom = [](Expr v) { return Emit(prim::Custom{"Swish"}, {v}, v.type()); };
  EXPECT_THAT(GradientOf(custom, x, x),
              testing::FailsWith(Reason::kInvalidRequest, "Swish is a plugin's kernel"));
  EXPECT_OK(GradientOf([&](Expr v) { return v * custom(StopGradient(v)); }, x, x));
  EXPECT_THAT(GradientOf([](Expr v) { return v; }, x, x.Scalar(1)),
              testing::FailsWith(Reason::kShapeMismatch, "must have its shape, [2]"));
}

}  // namespace
}  // namespace opserve::ops
