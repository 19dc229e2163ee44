// Kernels that work out indices as they read, against the compositions that they stand for.
#include <gmock/gmock.h>

#include "kernels/compiler/passes/merge_gathers.h"
#include "kernels/ir/indexing_composites.h"
#include "kernels/ops/lib/distance.h"
#include "kernels/ops/lib/distinct.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/pool.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/resize.h"
#include "kernels/ops/lib/scan.h"
#include "kernels/ops/lib/search.h"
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

TEST_P(IndexingTest, SeveralAxesAreGatheredAtOnce) {
  RandomCases random;
  for (int i = 0; i < 100; ++i) {
    const TensorType type{i % 2 == 0 ? DType::kFloat32 : random.OneOf(kSizedDTypes),
                          random.Shape(4, 3000)};
    TestGraph graph;
    Value y = random.View(graph, type);
    for (const int axis : {i % 4, (i + 1 + i / 4 % 3) % 4}) {
      const TensorType picks{DType::kInt64, {random.Between(1, 20)}};
      y = graph.Gather(y, graph.Feed(Indices(random, picks, type.dim(axis), i % 3 * 0.5)), axis);
    }
    TestGraph merged = graph;
    const Node last = MergeGathers(Builder(graph).Finish({y}), backend()).nodes.back();
    ASSERT_TRUE(composites::IsNamed(last.primitive, composites::kGatherAxes));
    const Node &outer = graph.graph()[y], &inner = graph.graph()[outer.inputs[0]];
    const Value z =
        merged.Add(last.primitive, {inner.inputs[0], outer.inputs[1], inner.inputs[1]}, last.type);
    const GraphRun run = RunGraph(backend(), merged, {z, y}).value();
    ASSERT_TRUE(TensorsMatch(run.outputs[0], run.outputs[1], {})) << "case " << i;
    ASSERT_TRUE(MatchesReference(backend(), merged, z, {}, "gather")) << "case " << i;
  }
}

TEST_P(IndexingTest, SlicesAreSpreadAlongAnyAxis) {
  RandomCases random;
  for (int i = 0; i < 90; ++i) {
    const TensorType type{DType::kFloat32,
                          {random.Between(3, 20), random.Between(3, 9), random.Between(3, 40)}};
    const int axis = i % 3;
    const int64_t size = random.Between(1, 50);
    const Dims table = {i % 2 == 0 ? 1 : random.Between(1, 5), type.dim(axis)};
    TestGraph graph;
    const Expr x(graph, i % 5 == 0 ? graph.Feed(AwkwardTensor(type, Awkward::kNonFinite, i))
                                   : random.View(graph, type));
    const Expr positions = *ops::CheckedIndices(
        x.Wrap(graph.Feed(Indices(random, {DType::kInt64, table}, size, i % 4 * 0.3))), size);
    const Expr weights = x.Wrap(graph.RandomInput({DType::kFloat32, table}));
    const Expr y = i % 2 == 0
                       ? ops::SumAt(x, axis, positions.Flat(), size)
                       : ops::WeightedSumAt(x, axis, positions, Less(-1, weights) * weights, size);
    const Tolerance tolerance =
        i % 2 == 0 ? Tolerance{} : ToleranceFor(DType::kFloat32, Product(table));
    ASSERT_TRUE(MatchesReference(backend(), graph, y.value(), tolerance, "spread")) << "case " << i;
  }
}

TEST_P(IndexingTest, TheFirstOrLastExtremeIsFound) {
  RandomCases random;
  for (int i = 0; i < 180; ++i) {
    const TensorType type{DType::kFloat32, i % 7 == 0 ? Dims{2, 5, 1031} : random.Shape(3, 4000)};
    TestGraph graph;
    const Expr x(graph, graph.Feed(AwkwardTensor(type, kAllAwkward[i % kAllAwkward.size()], i)));
    const Expr y = ops::ArgExtreme(random.OneIn(2) ? prim::Reduction::kMax : prim::Reduction::kMin,
                                   x, i % 3, i % 2 == 0);
    ASSERT_TRUE(MatchesReference(backend(), graph, y.value(), {}, "one-pass search"))
        << "case " << i;
  }
}

TEST_P(IndexingTest, ValuesFindTheirPlacesAndRowsTheirOrder) {
  RandomCases random;
  for (int i = 0; i < 60; ++i) {
    const DType dtype =
        random.OneOf(std::array{DType::kInt8, DType::kFloat16, DType::kFloat32, DType::kInt64});
    TestGraph graph;
    const auto matrix = [&](int64_t rows, int64_t columns) {
      const Tensor values =
          AwkwardTensor({DType::kFloat32, {rows, columns}}, kAllAwkward[i % kAllAwkward.size()], i);
      return Expr(graph, graph.Feed(values)).Cast(dtype);
    };
    const Expr x = matrix(random.Between(1, 30), random.Between(2, 20)),
               sorted = ops::Sort(x, 1).values;
    const Expr values = matrix(x.dim(0), random.Between(1, 30));
    const Expr places =
        ops::SearchSorted(i % 3 == 0 ? sorted.Slice(0, 0, 1).Flat() : sorted, values, i % 2 == 0);
    ASSERT_TRUE(MatchesReference(backend(), graph, places.value(), {}, "binary search"))
        << "case " << i;
    ASSERT_TRUE(MatchesReference(backend(), graph, ops::OrderOfSlices(x).value(), {}, "sort rows"))
        << "case " << i;
  }
}

TEST_P(IndexingTest, ANegativePositionIsNamed) {
  TestGraph graph;
  const Expr positions(graph, graph.Feed(TensorOf({DType::kInt32, {3}}, {4, -2, 0})));
  EXPECT_THAT(
      RunGraph(backend(), graph, {ops::CheckedPositions(positions, 5)->value()}).status().message(),
      ::testing::HasSubstr("[0, 5), got -2"));
}

TEST_P(IndexingTest, ScansRunAlongAnyAxis) {
  RandomCases random;
  for (int i = 0; i < 90; ++i) {
    const TensorType type{DType::kFloat32, i % 7 == 0 ? Dims{2, 5, 531} : random.Shape(3, 2000)};
    TestGraph graph;
    const Expr x(graph, graph.Feed(AwkwardTensor(type, kAllAwkward[i % kAllAwkward.size()], i)));
    const auto extreme = random.OneIn(2) ? prim::Reduction::kMax : prim::Reduction::kMin;
    ASSERT_TRUE(MatchesReference(backend(), graph, ops::CumExtreme(extreme, x, i % 3)[1].value(),
                                 {}, "one-pass scan"))
        << "case " << i;
    const ops::ScanOptions options{.exclusive = random.OneIn(2), .reverse = random.OneIn(2)};
    ASSERT_TRUE(
        MatchesReference(backend(), graph, ops::CumSum(x, i % 3, options).value(), {}, "cumsum"))
        << "case " << i;
    const Expr factors =
        x.Wrap(random.View(graph, type.WithDType(i % 2 == 0 ? DType::kFloat32 : DType::kInt32)));
    ASSERT_TRUE(MatchesReference(backend(), graph, ops::CumProd(factors, i % 3, options).value(),
                                 {0x1p-23, 0x1p-149}, "cumprod"))
        << "case " << i;
  }
}

TEST_P(IndexingTest, EachRankIsSelectedAsASortWouldHaveIt) {
  RandomCases random;
  for (int i = 0; i < 60; ++i) {
    const TensorType type{DType::kFloat32,
                          {random.Between(1, 6), random.Between(1, i % 4 == 0 ? 3000 : 40)}};
    TestGraph graph;
    const Expr rows =
        Expr(graph, graph.Feed(AwkwardTensor(type, kAllAwkward[i % kAllAwkward.size()], i)))
            .Cast(random.OneOf(std::array{DType::kInt8, DType::kFloat16, DType::kFloat32}));
    const Expr ranks = *ops::CheckedIndices(
        rows.Wrap(graph.Feed(Indices(random, {DType::kInt64, {type.dim(0), 1}}, type.dim(1)))),
        type.dim(1));
    ASSERT_TRUE(MatchesReference(backend(), graph,
                                 ops::AtRank(rows, ranks, i % 2 == 0).positions.value(), {},
                                 "quickselect"))
        << "case " << i;
  }
}

TEST_P(IndexingTest, SparseMatricesMultiplyAndAreSampled) {
  RandomCases random;
  for (int i = 0; i < 40; ++i) {
    const DType dtype = random.OneOf(std::array{DType::kInt32, DType::kFloat32, DType::kFloat64});
    const int64_t inner = random.Between(1, 9), rows = random.Between(1, 9),
                  entries = random.Between(1, 300);
    TestGraph graph;
    const Expr dense(graph, random.View(graph, {dtype, {inner, random.Between(1, 200)}}));
    const auto below = [&](int64_t size) {
      return *ops::CheckedIndices(
          dense.Wrap(graph.Feed(Indices(random, {DType::kInt64, {entries}}, size))), size);
    };
    const Expr y = ops::SparseProduct(dense, below(inner), below(rows),
                                      dense.Wrap(graph.RandomInput({dtype, {entries}})), rows);
    ASSERT_TRUE(MatchesReference(backend(), graph, y.value(), ToleranceFor(dtype, entries),
                                 "sparse product"))
        << "case " << i;
    const Expr dots = ops::SampledProduct(dense, below(inner), dense, below(inner));
    ASSERT_TRUE(MatchesReference(backend(), graph, dots.value(), ToleranceFor(dtype, dense.dim(1)),
                                 "sampled product"))
        << "case " << i;
  }
}

TEST_P(IndexingTest, PairsOfRowsHaveTheirGaps) {
  RandomCases random;
  for (int i = 0; i < 40; ++i) {
    const int64_t batch = random.Between(1, 3), rows = random.Between(1, 20),
                  others = random.Between(1, 40), width = random.Between(1, 40);
    TestGraph graph;
    const auto input = [&](const Dims& shape) {
      return Expr(graph, random.View(graph, {DType::kFloat32, shape}));
    };
    const Expr x = input({batch, rows, width}), y = input({batch, others, width});
    for (const Expr sums :
         {ops::SquaredDistances(x, y), ops::WeightedGaps(x, y, input({batch, rows, others}))}) {
      ASSERT_TRUE(MatchesReference(backend(), graph, sums.value(),
                                   ToleranceFor(DType::kFloat32, 40), "tiled gaps"))
          << "case " << i;
    }
  }
}

TEST_P(IndexingTest, NarrowTransposesInterleave) {
  for (const DType dtype : kSizedDTypes) {
    for (const int64_t narrow : {2, 3, 4}) {
      for (const int64_t wide : {9, 16, 37, 3001}) {
        for (const Dims& shape : {Dims{2, narrow, wide}, Dims{2, wide, narrow}}) {
          TestGraph graph;
          const Value y = graph.Transpose(graph.RandomInput({dtype, shape}), {0, 2, 1});
          ASSERT_TRUE(MatchesReference(backend(), graph, y, {}))
              << fmt::format("{} {}", dtype, shape);
        }
      }
    }
  }
}

TEST_P(IndexingTest, AStridedSliceIsAView) {
  TestGraph graph;
  const Expr x(
      graph, graph.Feed(TensorOf({DType::kInt32, {3, 4}}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11})));
  const GraphRun run =
      RunGraph(backend(), graph, {(-x.StridedSlice(0, 0, 2, 2).StridedSlice(1, 0, 3, 2)).value()})
          .value();
  EXPECT_THAT(run.outputs[0].ToValues(), ::testing::ElementsAre(0, -3, -8, -11));
  EXPECT_THAT(run.kernels, ::testing::ElementsAre("tiled map"));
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
