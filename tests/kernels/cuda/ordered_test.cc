// Scatter, CumSum, TopK and Suppress.
#include "tests/kernels/cpu/random_cases.h"
#include "tests/kernels/cpu/shared_cases.h"
#include "tests/kernels/cuda/backend_fixture.h"

namespace opserve::testing {
namespace {

using OrderedTest = CudaBackendTest;

TEST_F(OrderedTest, ScatterAppliesUpdatesInTurn) { CheckScatter(backend()); }
TEST_F(OrderedTest, CumSumRunsAlongAnyAxis) { CheckCumSum(backend()); }
TEST_F(OrderedTest, TopKIsStable) { CheckTopK(backend()); }
TEST_F(OrderedTest, SuppressKeepsTheBestBoxes) { CheckSuppress(backend()); }

TEST_F(OrderedTest, ScatterNeverFollowsABadIndex) {
  const TensorType type{DType::kInt32, {2, 1}};
  TestGraph graph;
  const Value y = graph.Add(prim::Scatter{},
                            {graph.Feed(TensorOf(type, {5, 6})),
                             graph.Feed(TensorOf({DType::kInt64, {4}}, {-1, 2, 1, 0x1p32})),
                             graph.Feed(TensorOf(type.WithDim(0, 4), {1, 2, 3, 4}))},
                            type);
  EXPECT_EQ(RunGraph(backend(), graph, {y})->outputs[0].ToValues(), (std::vector<double>{5, 3}));
}

}  // namespace
}  // namespace opserve::testing
