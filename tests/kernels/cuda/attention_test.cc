#include "tests/kernels/cpu/random_cases.h"
#include "tests/kernels/cuda/attention_cases.h"
#include "tests/kernels/cuda/backend_fixture.h"

namespace opserve::testing {
namespace {

class AttentionKernelTest : public CudaBackendTest {
 protected:
  ::testing::AssertionResult Matches(const AttentionCase& attention,
                                     std::string_view kernel = "attention") {
    TestGraph graph;
    const Value y = attention.AddTo(graph);
    const double error = attention.dtype == DType::kFloat32   ? 2e-5
                         : attention.dtype == DType::kFloat16 ? 4e-3
                                                              : 3e-2;
    return MatchesReference(backend(), graph, y, {error, error}, kernel);
  }
};

TEST_F(AttentionKernelTest, AnySizesMatchTheBody) {
  RandomCases random;
  constexpr std::array kDTypes = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};
  for (int i = 0; i < 24; ++i) {
    const AttentionCase attention{.dtype = kDTypes[i % 3],
                                  .batch = random.Between(1, 2),
                                  .key_heads = random.Between(1, 2),
                                  .queries = random.Between(1, 80),
                                  .keys = random.Between(1, 150),
                                  .depth = i < 3 ? 128 : random.Between(1, 70),
                                  .width = i < 3 ? 128 : random.Between(1, 70),
                                  .is_masked = !random.OneIn(3)};
    ASSERT_TRUE(Matches(attention)) << "case " << i;
  }
}

TEST_F(AttentionKernelTest, AQueryThatSeesNoKeyGivesNanUnlessItIsGuarded) {
  EXPECT_TRUE(Matches({.guards_nan = false}));
  EXPECT_TRUE(Matches({.dtype = DType::kFloat16, .guards_nan = false}, "tensor-core"));
}

TEST_F(AttentionKernelTest, DecodingAndLargeHeadsRunAsTheBody) {
  EXPECT_TRUE(Matches({.queries = 2, .keys = 300}, "fused rows"));
  EXPECT_TRUE(Matches({.depth = 300}, "fused rows"));
}

}  // namespace
}  // namespace opserve::testing
