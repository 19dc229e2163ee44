#include <algorithm>

#include "tests/kernels/cpu/random_cases.h"
#include "tests/kernels/cuda/backend_fixture.h"

namespace opserve::testing {
namespace {

using PoolTest = CudaBackendTest;
using enum prim::Pooling;

// The last window may overhang the padding, as long as it starts before the input ends.
Value PoolOf(TestGraph& graph, Value x, const prim::Pool& pool, bool rounds_up = false) {
  const Window& w = pool.window;
  Dims sizes(w.rank());
  for (int i = 0; i < w.rank(); ++i) {
    const int64_t reach = graph.type(x).dim(i + 2) + w.pad_before[i];
    const int64_t slack = reach + w.pad_after[i] - w.size[i];
    sizes[i] = 1 + std::min(rounds_up ? CeilDiv(slack, w.stride[i]) : slack / w.stride[i],
                            (reach - 1) / w.stride[i]);
  }
  return graph.Pool(pool, x, sizes);
}

Window Square(int64_t size, int64_t stride, int64_t before, int64_t after) {
  return {{size, size}, {stride, stride}, {1, 1}, {before, before}, {after, after}};
}

TEST_F(PoolTest, AnyWindowInEitherLayout) {
  RandomCases random;
  for (int i = 0; i < 240; ++i) {
    TensorType type{random.OneOf(kFloatDTypes), {2, random.OneOf(std::array{1, 3, 8, 20})}};
    prim::Pool pool{.pooling = static_cast<prim::Pooling>(i % 4), .divisor = 5};
    Window& w = pool.window;
    for (int64_t axes = random.Between(2, 3); axes > 0; --axes) {
      const int64_t size = w.size.emplace_back(random.Between(1, 4));
      w.stride.push_back(random.Between(1, 3));
      w.dilation.push_back(1);
      w.pad_before.push_back(random.Between(0, size - 1));
      w.pad_after.push_back(random.Between(0, size - 1));
      type.shape.push_back(size + random.Between(0, 5));
    }
    TestGraph graph;
    const Value x =
        random.OneIn(2) ? graph.RandomChannelsLastInput(type) : random.View(graph, type);
    ASSERT_TRUE(MatchesReference(backend(), graph, PoolOf(graph, x, pool, random.OneIn(2)),
                                 ToleranceFor(type.dtype, Product(w.size))))
        << "case " << i;
  }
}

TEST_F(PoolTest, HalvingMaxPoolsWithEachPadding) {
  for (const DType dtype : kFloatDTypes) {
    for (const Window& window :
         {Square(2, 2, 0, 0), Square(3, 2, 0, 0), Square(3, 2, 0, 1), Square(3, 2, 1, 1)}) {
      for (const Dims& shape : {Dims{1, 1, 4, 8}, Dims{2, 5, 13, 40}}) {
        TestGraph graph;
        // All negative, so that padding would win if it were 0.
        const Value x =
            graph.Binary(Opcode::kSub, graph.RandomInput({dtype, shape}), graph.Scalar(dtype, 8));
        EXPECT_TRUE(
            MatchesReference(backend(), graph, PoolOf(graph, x, {kMax, window}), {}, "halving"));
      }
    }
  }
}

TEST_F(PoolTest, AnInputThatStartsInsideAVectorIsAlignedFirst) {
  TestGraph graph;
  const Value row = graph.Slice(graph.RandomInput({DType::kFloat32, {65}}), 0, 1, 64);
  const Value y = PoolOf(graph, graph.Reshape(row, {1, 1, 8, 8}), {kMax, Square(2, 2, 0, 0)});
  EXPECT_TRUE(MatchesReference(backend(), graph, y, {}, "halving"));
}

TEST_F(PoolTest, AWindowOverTheWholeImageIsAReduction) {
  for (const prim::Pooling pooling : {kMax, kAverage, kAverageWithPadding}) {
    TestGraph graph;
    const Value x = graph.RandomInput({DType::kFloat16, {2, 9, 7, 7}});
    EXPECT_TRUE(MatchesReference(backend(), graph, PoolOf(graph, x, {pooling, Square(7, 2, 0, 1)}),
                                 ToleranceFor(DType::kFloat16), "reduce"));
  }
}

TEST_F(PoolTest, WindowsAndStridesMayExceed32Bits) {
  constexpr int64_t kFar = int64_t{1} << 32;
  const Window window{{2 * kFar + 1, 2}, {1, kFar}, {1, 1}, {kFar, 0}, {kFar, 0}};
  TestGraph graph;
  const Value x = graph.Feed(TensorOf({DType::kFloat32, {1, 1, 2, 3}}, {1, 2, 30, 4, 5, 60}));
  const GraphRun run = RunGraph(backend(), graph, {PoolOf(graph, x, {kAverage, window})}).value();
  EXPECT_EQ(run.outputs[0].ToValues(), (std::vector<double>{3, 3}));
}

}  // namespace
}  // namespace opserve::testing
