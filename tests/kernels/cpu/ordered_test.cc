// Scatter, CumSum, TopK and Suppress.
#include "tests/kernels/cpu/cpu_test.h"
#include "tests/kernels/cpu/shared_cases.h"

namespace opserve::testing {
namespace {

using OrderedTest = CpuTest;
INSTANTIATE_CPU_TESTS(OrderedTest);

TEST_P(OrderedTest, ScatterAppliesUpdatesInTurn) { CheckScatter(backend()); }
TEST_P(OrderedTest, CumSumRunsAlongAnyAxis) { CheckCumSum(backend()); }
TEST_P(OrderedTest, TopKIsStable) { CheckTopK(backend()); }
TEST_P(OrderedTest, SuppressKeepsTheBestBoxes) { CheckSuppress(backend()); }

}  // namespace
}  // namespace opserve::testing
