// Kernels that work out indices as they read, against the compositions that they stand for.
#include <gmock/gmock.h>

#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/pool.h"
#include "kernels/ops/lib/resize.h"
#include "tests/kernels/cpu/cpu_test.h"
#include "tests/kernels/cpu/random_cases.h"
#include "tests/support/awkward_values.h"
#include "tests/support/graph_testing.h"

namespace opserve::testing {
namespace {

using IndexingTest = CpuTest;
INSTANTIATE_CPU_TESTS(IndexingTest);

using ops::Expr;

// From -size to size - 1. With a `step`, they go round at that pace, as those of a resize do.
Tensor Indices(RandomCases& random, const TensorType& type, int64_t size, double step = 0) {
  std::vector<double> indices(type.element_count());
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    indices[i] =
        step == 0 ? random.Between(-size, size - 1) : static_cast<int64_t>(i * step) % size;
  }
  return TensorOf(type, indices);
}

TEST_P(IndexingTest, ManyRowsAreGatheredAlike) {
  RandomCases random;
  for (const int64_t size : {1, 7, 16, 33, 100}) {
    for (const double step : {0.0, 0.5, 1.0, -1.0, 2.0, 3.0}) {
      TestGraph graph;
      const Value x = graph.RandomInput({DType::kInt32, {9, size}});
      const Tensor indices = Indices(random, {DType::kInt64, {random.Between(1, 70)}}, size, step);
      ASSERT_TRUE(MatchesReference(backend(), graph, graph.Gather(x, graph.Feed(indices), 1), {}))
          << size << " " << step;
    }
  }
}

TEST_P(IndexingTest, ElementsAreGatheredFromRandomViews) {
  RandomCases random;
  for (int i = 0; i < 100; ++i) {
    const int rank = static_cast<int>(random.Between(1, 4));
    const TensorType type{random.OneOf(kSizedDTypes), random.Shape(rank, 5000)};
    const int axis = static_cast<int>(random.Between(0, rank - 1));
    const TensorType picks = type.WithDim(axis, random.Between(1, 20))
                                 .WithDType(i % 2 == 0 ? DType::kInt32 : DType::kInt64);
    TestGraph graph;
    const Expr x(graph, random.View(graph, type));
    const Expr y =
        *ops::GatherElements(x, x.Wrap(graph.Feed(Indices(random, picks, type.dim(axis)))), axis);
    ASSERT_TRUE(MatchesReference(backend(), graph, y.value(), {}, "gather elements"))
        << "case " << i;
  }
}

TEST_P(IndexingTest, AnIndexOutOfRangeIsNamedWhereverItIs) {
  for (const int64_t size : {5, 1 << 20}) {
    for (const double index : {1.0 * size, -1.0 - size}) {
      for (const int place : {0, 17, 40}) {
        std::vector<double> values(41, -1.0 * size);
        values[place] = index;
        TestGraph graph;
        const Expr indices(graph, graph.Feed(TensorOf({DType::kInt32, {41}}, values)));
        const Expr x = ops::Full(graph, {DType::kFloat32, {size}}, 1);
        for (const Expr y :
             {*ops::GatherElements(x, indices, 0), *ops::CheckedIndices(indices, size)}) {
          EXPECT_THAT(
              RunGraph(backend(), graph, {y.value()}).status().message(),
              ::testing::HasSubstr(fmt::format("[{}, {}), got {:.0f}", -size, size, index)));
        }
      }
    }
  }
}

TEST_P(IndexingTest, IndicesIntoALongAxisCountFromItsFront) {
  TestGraph graph;
  const Expr indices(graph, graph.Feed(TensorOf({DType::kInt64, {3}}, {-1, 5, -0x1p20})));
  const auto run = RunGraph(backend(), graph, {ops::CheckedIndices(indices, 1 << 20)->value()});
  ASSERT_TRUE(run.ok()) << run.status();
  EXPECT_THAT(run->outputs[0].ToValues(), ::testing::ElementsAre(0x1p20 - 1, 5, 0));
}

TEST_P(IndexingTest, ResamplesAnyAxis) {
  RandomCases random;
  for (int i = 0; i < 60; ++i) {
    const TensorType type{DType::kFloat32, random.Shape(3, 4000)};
    const int axis = i % 3;
    const Dims table = {random.Between(1, 5), random.Between(1, 40)};
    TestGraph graph;
    const Expr x(graph, i % 2 == 0 ? random.View(graph, type)
                                   : graph.Feed(AwkwardTensor(type, Awkward::kNonFinite, i)));
    const Tensor elements = Indices(random, {DType::kInt64, table}, type.dim(axis), i % 4 * 0.7);
    const Expr weights = x.Wrap(graph.RandomInput({DType::kFloat32, table}));
    const Expr y =
        ops::ResizeByTaps(x, axis, {x.Wrap(graph.Feed(elements)), Less(-1, weights) * weights});
    ASSERT_TRUE(MatchesReference(backend(), graph, y.value(), ToleranceFor(DType::kFloat32, 16),
                                 "resample"))
        << "case " << i;
  }
}

TEST_P(IndexingTest, WindowsHaveTheirFirstMaxima) {
  RandomCases random;
  for (int i = 0; i < 100; ++i) {
    const TensorType type{DType::kFloat32, {2, 2, random.Between(1, 9), random.Between(1, 50)}};
    ops::PlacedWindow placed;
    Window& window = placed.window;
    for (const int axis : {0, 1}) {
      for (Dims* list : {&window.size, &window.stride, &window.dilation})
        list->push_back(random.Between(1, 3));
      window.pad_before.push_back(random.Between(0, 4));
      window.pad_after.push_back(window.span(axis));
      placed.output_sizes.push_back(
          (window.pad_before[axis] + type.dim(2 + axis)) / window.stride[axis] + 1);
    }
    TestGraph graph;
    const Expr x(graph, graph.Feed(AwkwardTensor(type, kAllAwkward[i % kAllAwkward.size()], i)));
    const auto [values, indices] = *ops::FindMaxima(x, placed);
    for (const Expr y : {values, indices, *ops::MaxOfWindows(x, placed)}) {
      ASSERT_TRUE(MatchesReference(backend(), graph, y.value(), {}, "window maxima"))
          << "case " << i;
    }
  }
}

TEST_P(IndexingTest, MultipliesManyTinyMatrices) {
  RandomCases random;
  for (int64_t columns = 1; columns <= 8; ++columns) {
    const int64_t depth = random.Between(2, 8);
    TestGraph graph;
    const Value a = random.View(graph, {DType::kFloat32, {7, 11, random.Between(1, 8), depth}});
    const Value b = random.View(graph, {DType::kFloat32, {7, 11, depth, columns}});
    EXPECT_TRUE(MatchesReference(backend(), graph, graph.MatMul(a, b),
                                 ToleranceFor(DType::kFloat32, depth), "tiny products"))
        << columns;
  }
}

}  // namespace
}  // namespace opserve::testing
