#include <algorithm>

#include "kernels/cuda/walk.h"
#include "tests/kernels/cpu/random_cases.h"
#include "tests/kernels/cuda/backend_fixture.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {
namespace {

using CopyTest = CudaBackendTest;

Value Copy(TestGraph& graph, Value x) {
  const DType dtype = graph.type(x).dtype;
  return graph.Map(Program::Copy(dtype, dtype), {x});
}

// Calls `check` with a graph that holds a random view, for each of many seeds.
template <typename Check>
void ForRandomViews(Check check) {
  RandomCases random;
  for (int i = 0; i < 150 && !::testing::Test::HasFailure(); ++i) {
    SCOPED_TRACE(i);
    const TensorType type{random.OneOf(kSizedDTypes), random.Shape(random.Between(1, 4), 3000)};
    TestGraph graph;
    const Value x = random.View(graph, type);
    check(random, graph, x, type, static_cast<int>(random.Between(0, type.rank() - 1)));
  }
}

TEST_F(CopyTest, MakesAnyViewDense) {
  ForRandomViews([&](RandomCases&, TestGraph& graph, Value x, const TensorType&, int) {
    EXPECT_TRUE(MatchesReference(backend(), graph, Copy(graph, x), {}));
  });
}

TEST_F(CopyTest, TransposesThroughTiles) {
  for (const DType dtype : kSizedDTypes) {
    for (const Dims& order : {Dims{0, 1, 3, 2}, Dims{2, 3, 1, 0}, Dims{1, 3, 0, 2}}) {
      TestGraph graph;
      const Value x = graph.Slice(graph.RandomInput({dtype, {13, 2, 33, 41}}), 3, 1, 37);
      EXPECT_TRUE(MatchesReference(backend(), graph, graph.Transpose(x, order), {}, "transpose"));
    }
  }
}

TEST_F(CopyTest, PadsAroundAndBetween) {
  ForRandomViews([&](RandomCases& random, TestGraph& graph, Value x, const TensorType& type, int) {
    const auto amounts = [&](int64_t most) {
      Dims result(type.rank());
      std::ranges::generate(result, [&] { return random.OneIn(3) ? random.Between(1, most) : 0; });
      return result;
    };
    const Dims before = amounts(3), after = amounts(type.rank() > 2 ? 3 : 20), between = amounts(1);
    EXPECT_TRUE(MatchesReference(backend(), graph, graph.Pad(x, before, after, between), {}));
  });
}

TEST_F(CopyTest, PadsAChannelsLastImageAndAColumn) {
  TestGraph graph;
  const Value image = graph.RandomChannelsLastInput({DType::kFloat16, {2, 3, 9, 11}});
  const Value padded = graph.Pad(image, {0, 0, 1, 3}, {0, 0, 2, 0}, {0, 0, 4, 0});
  EXPECT_TRUE(MatchesReference(backend(), graph, graph.MoveAxis(padded, 1, 3), {}, "pad"));
  const Value column = graph.RandomInput({DType::kFloat32, {1000, 1}});
  EXPECT_TRUE(MatchesReference(backend(), graph, graph.Pad(column, {0, 0}, {0, 7}), {}, "pad"));
}

TEST_F(CopyTest, ConcatenatesMoreInputsThanOneLaunchTakes) {
  ForRandomViews(
      [&](RandomCases& random, TestGraph& graph, Value x, const TensorType& type, int axis) {
        Values inputs(random.OneIn(10) ? 70 : 3, x);
        std::generate(inputs.begin() + 1, inputs.end(),
                      [&] { return random.View(graph, type.WithDim(axis, random.Between(1, 2))); });
        EXPECT_TRUE(MatchesReference(backend(), graph, graph.Concat(inputs, axis), {}, "concat"));
      });
}

TEST_F(CopyTest, GathersWithEitherKindOfIndex) {
  ForRandomViews(
      [&](RandomCases& random, TestGraph& graph, Value x, const TensorType& type, int axis) {
        std::vector<double> picks(random.Between(1, 9));
        const int64_t size = type.dim(axis);
        std::ranges::generate(picks, [&] { return random.Between(-size, size - 1); });
        const DType dtype = random.OneIn(2) ? DType::kInt32 : DType::kInt64;
        const Value y =
            graph.Gather(x, graph.Feed(TensorOf({dtype, {std::ssize(picks)}}, picks)), axis);
        EXPECT_TRUE(MatchesReference(backend(), graph, y, {}, "gather"));
      });
}

TEST_F(CopyTest, GathersFromARepeatedElementWithoutWritingItOut) {
  TestGraph graph;
  const Value x = graph.Broadcast(graph.Feed(TensorOf({DType::kUint8, {1}}, {7})), {1 << 20});
  const Value y = graph.Gather(x, graph.Feed(TensorOf({DType::kInt64, {3}}, {-1, 5, 70000})), 0);
  const GraphRun run = RunGraph(backend(), graph, {y}).value();
  EXPECT_THAT(run.outputs[0].ToValues(), ::testing::ElementsAre(7, 7, 7));
  EXPECT_THAT(run.kernels, ::testing::ElementsAre("gather"));
}

TEST_F(CopyTest, ABadIndexIsNamedAndNeverFollowed) {
  for (const int64_t bad : {7L, -8L, 1L << 32, INT64_MIN}) {
    TestGraph graph;
    const Value picks =
        graph.Feed(TensorOf({DType::kInt64, {3}}, {6, static_cast<double>(bad), -7}));
    const Value y = graph.Gather(graph.RandomInput({DType::kInt16, {2, 7, 5}}), picks, 1);
    EXPECT_THAT(RunGraph(backend(), graph, {y}),
                FailsWith(Reason::kIndexOutOfRange,
                          fmt::format("indices holds {}, which is outside [-7, 7)", bad)));
  }
}

// The harness is too slow to run a kernel at these sizes, so this checks the arithmetic alone.
TEST(IndexTest, DivisionIsExactUpToTheLargestTensor) {
  RandomCases random;
  for (int bits = 0; bits <= 31; ++bits) {
    for (const int64_t wanted :
         {(1L << bits) - 1, 1L << bits, (1L << bits) + 1, random.Between(1, 1L << bits)}) {
      const int64_t d = std::clamp<int64_t>(wanted, 1, INT32_MAX), last = INT32_MAX / d * d;
      for (const int64_t n : {0L, d - 1, d, last - 1, last, int64_t{INT32_MAX}}) {
        const auto [quotient, remainder] = cuda::Divisor(d).Divide(n);
        ASSERT_EQ(std::pair(quotient, remainder), (std::pair<uint32_t, uint32_t>(n / d, n % d)))
            << n << " / " << d;
      }
    }
  }
}

TEST(IndexTest, WalksReachTheEndOfTheLargestTensor) {
  constexpr int64_t kRows = cuda::kMaxElements / 64;
  cuda::WalkTable table;
  const cuda::Walk transposed = table.Add(Dims{kRows, 64}, Dims{64, 1}, Dims{1, 0}).value();
  EXPECT_EQ(table.Locate(transposed, cuda::kMaxElements - 1).offset, cuda::kMaxElements - 1);
  EXPECT_EQ(table.Locate(transposed, kRows - 1).offset, cuda::kMaxElements - 64);
  EXPECT_EQ(table.Locate(transposed, cuda::kMaxElements + 1).offset, 64);
}

}  // namespace
}  // namespace opserve::testing
