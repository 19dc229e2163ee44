#include <cmath>

#include "tests/kernels/cpu/random_cases.h"
#include "tests/kernels/cuda/backend_fixture.h"

namespace opserve::testing {
namespace {

using ReduceTest = CudaBackendTest;
using enum prim::Reduction;

constexpr DType kFloat = DType::kFloat32;

struct Schedule {
  Dims shape, axes;
  std::string_view kernel;
};

// One of each way to share the work, at sizes that leave lanes, threads and blocks partly idle.
const Schedule kSchedules[] = {
    {{131, 3}, {1}, "rows"},                       // A thread a row.
    {{37, 49}, {1}, "rows"},                       // Part of a warp.
    {{5, 301}, {1}, "rows"},                       // A warp.
    {{3, 1501}, {1}, "rows"},                      // A block.
    {{2, 9001}, {1}, "rows in two stages"},        // Several blocks.
    {{61, 203}, {0, 1}, "rows in two stages"},     // Likewise, for one result.
    {{3, 1100}, {0}, "columns"},                   // A thread a column.
    {{70, 45}, {0}, "columns"},                    // Part of a block.
    {{2100, 3}, {0}, "columns in two stages"},     // Several blocks, one thread wide.
    {{3, 290, 16}, {1}, "columns in two stages"},  // Kept axes on both sides.
};

TEST_F(ReduceTest, EveryScheduleInEveryDType) {
  for (const auto& [shape, axes, kernel] : kSchedules) {
    for (const DType dtype : kRealDTypes) {
      if (dtype == DType::kBool) continue;
      for (const auto reduction : {kSum, kMin, kMax, IsFloat(dtype) ? kMean : kProd}) {
        TestGraph graph;
        Value x = graph.RandomInput({dtype, shape});
        if (reduction == kProd) {  // Of odd numbers, or it would soon wrap to 0.
          x = graph.Binary(Opcode::kAdd, graph.Binary(Opcode::kAdd, x, x), graph.Scalar(dtype, 1));
        }
        const Value y = graph.Reduce(reduction, x, axes);
        const Tolerance tolerance = ToleranceFor(dtype, reduction == kSum ? Product(shape) : 1);
        ASSERT_TRUE(MatchesReference(backend(), graph, y, tolerance, kernel));
      }
    }
  }
}

// Loads overlap the neighbouring rows, and lanes overhang the last column.
TEST_F(ReduceTest, ANanSpoilsOneResultAlone) {
  for (const auto& [shape, axes, kernel] : kSchedules) {
    for (const int64_t place : {0L, shape.back(), Product(shape) - 1}) {
      std::vector<double> values(Product(shape), -1);
      values[place] = NAN;
      for (const auto reduction : {kSum, kProd, kMin, kMax}) {
        TestGraph graph;
        const Value y =
            graph.Reduce(reduction, graph.Feed(TensorOf({kFloat, shape}, values)), axes);
        ASSERT_TRUE(MatchesReference(backend(), graph, y, {}, kernel));
      }
    }
  }
}

TEST_F(ReduceTest, FusedProducerOnRandomViewsAndAxes) {
  RandomCases random;
  for (int i = 0; i < 200; ++i) {
    const DType dtype = random.OneOf(std::array{kFloat, DType::kBFloat16, DType::kInt16});
    // |a - b| * b, in which b waits in a slot.
    const Program producer{{{Opcode::kInput, dtype, 0},
                            {Opcode::kInput, dtype, 1},
                            {Opcode::kSub, dtype, 0, 1},
                            {Opcode::kAbs, dtype, 2},
                            {Opcode::kMul, dtype, 3, 1}}};
    prim::Reduce reduce{.reduction = random.OneOf(std::array{kSum, kMax}),
                        .domain = random.Shape(random.Between(1, 5), 6000),
                        .producer = producer};
    TensorType result{dtype, reduce.domain};
    for (int axis = 0; axis < result.rank(); ++axis) {
      if (random.OneIn(2) && !(reduce.axes.empty() && axis == result.rank() - 1)) continue;
      reduce.axes.push_back(axis);
      result.shape[axis] = 1;
    }
    TestGraph graph;
    const Values inputs{random.View(graph, {dtype, reduce.domain}),
                        random.View(graph, {dtype, random.Broadcastable(reduce.domain)})};
    ASSERT_TRUE(MatchesReference(backend(), graph, graph.Add(reduce, inputs, result),
                                 ToleranceFor(dtype, Product(reduce.domain))))
        << "case " << i;
  }
}

// Each block's part of this sum would overflow float16.
TEST_F(ReduceTest, PartsOfAFloat16SumStayInFloat32) {
  TestGraph graph;
  const Value x = graph.Feed(TensorOf({DType::kFloat16, {70'000}}, std::vector(70'000, 24.0)));
  const GraphRun run = RunGraph(backend(), graph, {graph.Reduce(kMean, x, {0})}).value();
  EXPECT_EQ(run.outputs[0].ToValues(), std::vector{24.0});
}

}  // namespace
}  // namespace opserve::testing
