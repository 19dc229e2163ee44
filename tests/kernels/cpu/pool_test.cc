#include <cmath>

#include "tests/kernels/cpu/cpu_test.h"
#include "tests/kernels/cpu/random_cases.h"
#include "tests/support/awkward_values.h"

namespace opserve::testing {
namespace {

using PoolTest = CpuTest;
INSTANTIATE_CPU_TESTS(PoolTest);

using enum prim::Pooling;

constexpr std::array kPoolings = {kMax, kAverage, kAverageWithPadding, kSumOverDivisor};

struct AxisCase {
  int64_t input, size, stride, before, after;
  bool overhangs = false;

  int64_t output() const {
    const int64_t count =
        (input + before + after - size + (overhangs ? stride - 1 : 0)) / stride + 1;
    return (count - 1) * stride < input + before ? count : count - 1;
  }
};

::testing::AssertionResult PoolMatches(const Backend& backend, prim::Pooling pooling,
                                       TensorType type, const std::vector<AxisCase>& axes,
                                       bool channels_last, bool has_nan = false) {
  prim::Pool pool{.pooling = pooling, .divisor = 7};
  Dims outputs;
  int64_t pixels = 1;
  for (const AxisCase& axis : axes) {
    type.shape.push_back(axis.input);
    pool.window.size.push_back(axis.size);
    pool.window.stride.push_back(axis.stride);
    pool.window.dilation.push_back(1);
    pool.window.pad_before.push_back(axis.before);
    pool.window.pad_after.push_back(axis.after);
    outputs.push_back(axis.output());
    pixels *= std::min(axis.input, axis.size);
  }
  TestGraph graph;
  if (channels_last) std::rotate(type.shape.begin() + 1, type.shape.begin() + 2, type.shape.end());
  Value x =
      has_nan ? graph.Feed(AwkwardTensor(type, Awkward::kNonFinite, 1)) : graph.RandomInput(type);
  if (channels_last) x = graph.MoveAxis(x, type.rank() - 1, 1);
  return MatchesReference(backend, graph, graph.Pool(pool, x, outputs),
                          pooling == kMax ? Tolerance{} : ToleranceFor(type.dtype, pixels));
}

AxisCase RandomAxis(RandomCases& random, int64_t max_input) {
  const int64_t size = random.Between(1, random.OneIn(4) ? 20 : 4);
  const int64_t before = random.Between(0, size - 1), after = random.Between(0, size - 1);
  const int64_t input = std::max(random.Between(1, max_input), size - before - after);
  return {input, size, random.Between(1, random.OneIn(4) ? 9 : 2), before, after, random.OneIn(3)};
}

TEST_P(PoolTest, RandomWindows) {
  RandomCases random;
  for (int i = 0; i < 300; ++i) {
    const bool channels_last = i % 3 == 0;
    std::vector axes{RandomAxis(random, 9), RandomAxis(random, channels_last ? 9 : 75)};
    if (random.OneIn(4)) axes.insert(axes.begin(), {4, 2, random.Between(1, 3), 1, 0});
    const TensorType type{random.OneIn(2) ? DType::kFloat32 : random.OneOf(kFloatDTypes),
                          {random.Between(1, 2), random.Between(1, channels_last ? 75 : 3)}};
    ASSERT_TRUE(
        PoolMatches(backend(), random.OneOf(kPoolings), type, axes, channels_last, i % 2 == 0))
        << "case " << i;
  }
}

TEST_P(PoolTest, OverlappingWindowsInDepth) {
  RandomCases random;
  for (int i = 0; i < 80; ++i) {
    const std::vector axes{
        AxisCase{random.Between(3, 7), 3, random.Between(1, 3), 1, 1},
        AxisCase{random.Between(7, 15), random.Between(3, 5), random.Between(1, 2), 2, 1},
        RandomAxis(random, 21)};
    const TensorType type{random.OneOf(kFloatDTypes), {2, i % 10 == 0 ? 70 : 2}};
    ASSERT_TRUE(PoolMatches(backend(), random.OneOf(kPoolings), type, axes, false, i % 2 == 0))
        << "case " << i;
  }
}

TEST_P(PoolTest, CommonWindowsOnEnoughRowsToShare) {
  for (const AxisCase& axis : {AxisCase{54, 2, 2, 0, 0}, AxisCase{54, 3, 2, 0, 1},
                               AxisCase{37, 3, 2, 1, 1}, AxisCase{33, 3, 1, 1, 1}}) {
    for (const prim::Pooling pooling : {kMax, kAverage}) {
      for (const bool channels_last : {false, true}) {
        EXPECT_TRUE(PoolMatches(backend(), pooling, {DType::kFloat32, {2, 19}}, {axis, axis},
                                channels_last));
      }
    }
  }
}

TEST_P(PoolTest, HugeWindowsAndStridesCostNothingExtra) {
  constexpr int64_t kHuge = (int64_t{1} << 31) - 1;
  const AxisCase wide{21, kHuge, 1, kHuge / 2, kHuge / 2}, sparse{21, 2, kHuge, 0, 0};
  for (const prim::Pooling pooling : kPoolings) {
    for (const bool channels_last : {false, true}) {
      const TensorType type{DType::kFloat32, {1, 3}};
      EXPECT_TRUE(PoolMatches(backend(), pooling, type, {wide, sparse}, channels_last));
      EXPECT_TRUE(PoolMatches(backend(), pooling, type, {sparse, wide}, channels_last));
    }
  }
}

TEST_P(PoolTest, InfinitiesStayInTheirWindows) {
  const Window window{{2, 3}, {1, 2}, {1, 1}, {1, 1}, {0, 1}};
  for (const double background : {-double{INFINITY}, -1.0}) {
    std::vector<double> values(size_t{3} * 41, background);
    values[41] = values[57] = INFINITY;
    for (const prim::Pooling pooling : {kMax, kAverage}) {
      TestGraph graph;
      const Value x = graph.Feed(TensorOf({DType::kFloat32, {1, 1, 3, 41}}, values));
      EXPECT_TRUE(
          MatchesReference(backend(), graph, graph.Pool({pooling, window}, x, {3, 21}), {}));
    }
  }
}

}  // namespace
}  // namespace opserve::testing
