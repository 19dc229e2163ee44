#include <cmath>

#include "tests/kernels/cpu/cpu_test.h"
#include "tests/kernels/cpu/random_cases.h"

namespace opserve::testing {
namespace {

using ReduceTest = CpuTest;
INSTANTIATE_CPU_TESTS(ReduceTest);

using enum prim::Reduction;

constexpr DType kFloat = DType::kFloat32;

Dims RandomAxes(RandomCases& random, int rank) {
  Dims axes = Iota(rank);
  const int64_t certain = random.Between(0, rank - 1);
  EraseIf(axes, [&](int64_t axis) { return axis != certain && random.OneIn(2); });
  return axes;
}

TEST_P(ReduceTest, RandomAxesOfRandomViews) {
  RandomCases random;
  for (int i = 0; i < 360; ++i) {
    const DType dtype = i % 2 == 0 ? kFloat : kRealDTypes[1 + i / 2 % (kRealDTypes.size() - 1)];
    const int rank = static_cast<int>(random.Between(1, 5));
    const Dims shape = random.Shape(rank, 20'000);
    const auto reduction =
        random.OneOf(std::array{kSum, kMin, kMax, IsFloat(dtype) ? kMean : kProd});
    TestGraph graph;
    const Value y =
        graph.Reduce(reduction, random.View(graph, {dtype, shape}), RandomAxes(random, rank));
    const int64_t terms = Product(shape) / graph.type(y).element_count();
    ASSERT_TRUE(
        MatchesReference(backend(), graph, y, ToleranceFor(dtype, reduction == kSum ? terms : 1)))
        << "case " << i;
  }
}

TEST_P(ReduceTest, ProducerBroadcastsItsInputs) {
  RandomCases random;
  for (int i = 0; i < 100; ++i) {
    const DType dtype = random.OneOf(std::array{kFloat, DType::kFloat16, DType::kInt32});
    const int rank = static_cast<int>(random.Between(2, 4));
    const Dims domain = random.Shape(rank, 20'000), axes = RandomAxes(random, rank);
    TensorType result{dtype, domain};
    for (const int64_t axis : axes) result.shape[axis] = 1;
    const Program producer{{{Opcode::kInput, dtype, 0},
                            {Opcode::kInput, dtype, 1},
                            {Opcode::kMul, dtype, 0, 1},
                            {Opcode::kAbs, dtype, 2}}};
    TestGraph graph;
    const Value a = random.View(graph, {dtype, random.Broadcastable(domain)});
    const Value b = random.View(graph, {dtype, random.Broadcastable(domain)});
    const auto reduction = random.OneOf(std::array{kSum, kMin});
    const Value y = graph.Add(prim::Reduce{reduction, axes, domain, producer}, {a, b}, result);
    ASSERT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(dtype))) << "case " << i;
  }
}

TEST_P(ReduceTest, MultipliesFloats) {
  for (const DType dtype : kFloatDTypes) {
    for (const int64_t axis : {0, 1}) {
      TestGraph graph;
      const Value y = graph.Reduce(kProd, graph.RandomInput({dtype, {11, 37}}), {axis});
      const Tolerance tolerance{ToleranceFor(dtype).rtol, dtype == DType::kFloat16 ? 0x1p-24 : 0};
      EXPECT_TRUE(MatchesReference(backend(), graph, y, tolerance));
    }
  }
}

TEST_P(ReduceTest, NanAndInfinityReachOnlyTheirOwnResults) {
  constexpr int64_t kSide = 45;
  for (const double special : {double{NAN}, double{INFINITY}, -double{INFINITY}}) {
    std::vector<double> values(kSide * kSide, 1);
    for (int64_t i = 0; i < kSide; i += 2) values[i * kSide + i] = special;
    for (const auto reduction : {kSum, kProd, kMin, kMax}) {
      for (const Dims& axes : {Dims{0}, Dims{1}, Dims{0, 1}}) {
        TestGraph graph;
        const Value x = graph.Feed(TensorOf({kFloat, {kSide, kSide}}, values));
        EXPECT_TRUE(MatchesReference(backend(), graph, graph.Reduce(reduction, x, axes), {}));
      }
    }
  }
}

// Adding these in turn would be off by a percent.
TEST_P(ReduceTest, LongSumsStayAccurate) {
  constexpr int64_t kCount = 1 << 21;
  const Tensor tenths = TensorOf({kFloat, {kCount}}, std::vector(kCount, 0.1));
  for (const int64_t columns : {1, 2, 512}) {
    TestGraph graph;
    const Value x = graph.Reshape(graph.Feed(tenths), {kCount / columns, columns});
    const GraphRun run = RunGraph(backend(), graph, {graph.Reduce(kMean, x, {0})}).value();
    for (const double mean : run.outputs[0].ToValues()) ASSERT_NEAR(mean, 0.1, 1e-6);
  }
}

TEST_P(ReduceTest, BitsDoNotDependOnTheThreads) {
  const std::unique_ptr<Backend> other = cpu::CreateBackend(UnmeteredHost(), 4);
  for (const Dims& axes : {Dims{0}, Dims{1}, Dims{2}, Dims{0, 2}, Dims{0, 1, 2}}) {
    TestGraph graph;
    const Value y = graph.Reduce(kSum, graph.RandomInput({kFloat, {301, 5, 211}}), axes);
    EXPECT_TRUE(TensorsMatch(RunGraph(backend(), graph, {y}).value().outputs[0],
                             RunGraph(*other, graph, {y}).value().outputs[0], {}));
    EXPECT_TRUE(MatchesReference(backend(), graph, y, ToleranceFor(kFloat, 1000)));
  }
}

}  // namespace
}  // namespace opserve::testing
