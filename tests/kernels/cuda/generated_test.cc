// Kernels that NVRTC compiles, against the reference.

#include "kernels/ops/lib/norm.h"
#include "tests/kernels/cuda/attention_cases.h"
#include "tests/kernels/cuda/backend_fixture.h"

namespace opserve::testing {
namespace {

using enum DType;
using enum Opcode;

class GeneratedTest : public CudaBackendTest {
 protected:
  GeneratedTest() : CudaBackendTest(AtOnce()) {}

  ::testing::AssertionResult Matches(Value y, Tolerance tolerance) {
    return MatchesReference(backend(), graph_, y, tolerance, "generated");
  }

  TestGraph graph_;

 private:
  static cuda::Families AtOnce() {
    cuda::Families families;
    families.generates_at_once = true;
    return families;
  }
};

TEST_F(GeneratedTest, EveryFunctionOfFloatsCompilesAndPassesItsCheck) {
  for (const bool is_library : {false, true}) {
    std::vector<Opcode> left;
    std::ranges::copy_if(kScalarFunctions, std::back_inserter(left), [&](Opcode opcode) {
      return TraitsOf(opcode).Takes(kFloat32) &&
             (TraitsOf(opcode).cost == scalar::Cost::kLibrary) == is_library;
    });
    while (!left.empty()) {
      // The sum of many functions of x and y.
      Program sum{{{kInput, kFloat32, 0}, {kInput, kFloat32, 1}}};
      for (; !left.empty() && sum.instructions.size() + 2 <= Program::kMaxInstructions;
           left.pop_back()) {
        const auto next = static_cast<int>(sum.instructions.size());
        sum.instructions.push_back({left.back(), kFloat32, left.back() == kAcosh ? 1 : 0, 1, 0});
        sum.instructions.push_back({kAdd, kFloat32, next - 1, next});
      }
      const Value y =
          graph_.Map(sum, {graph_.Constant({kFloat32, {1, 4}}, std::vector{0.1, 0.3, 0.7, 0.9}),
                           graph_.Constant({kFloat32, {3, 1}}, std::vector{1.5, 2.0, 7.0})});
      EXPECT_TRUE(Matches(y, {1e-5, 1e-5}));
    }
  }
}

TEST_F(GeneratedTest, IntegersWrapAndSaturate) {
  const Program requantize{{{kInput, kInt32, 0},
                            {kInput, kInt32, 1},
                            {kMul, kInt32, 0, 1},
                            {kDiv, kInt32, 2, 1},
                            {kCast, kFloat32, 3},
                            {kRound, kFloat32, 4},
                            {kCast, kInt8, 5}}};
  EXPECT_TRUE(Matches(graph_.Map(requantize, {graph_.RandomInput({kInt32, {9, 40}}),
                                              graph_.RandomInput({kInt32, {1, 40}})}),
                      {}));
}

TEST_F(GeneratedTest, ReductionsOfRowsAndColumns) {
  const Program square{{{kInput, kBFloat16}, {kCast, kFloat32, 0}, {kMul, kFloat32, 1, 1}}};
  for (const auto& [axis, domain] : {std::pair<int, Dims>{1, {2, 9000}}, {0, {37, 21}}}) {
    const Value y = graph_.Add(prim::Reduce{prim::Reduction::kMean, {axis}, domain, square},
                               {graph_.RandomInput({kBFloat16, domain})},
                               TensorType{kFloat32, domain}.WithDim(axis, 1));
    EXPECT_TRUE(Matches(y, {1e-5, 0}));
  }
}

TEST_F(GeneratedTest, RowsStayInRegisters) {
  const auto random = [&](DType dtype, const Dims& shape) {
    return ops::Expr(graph_, graph_.RandomInput({dtype, shape}));
  };
  const ops::Expr norm = ops::LayerNorm(random(kFloat16, {7, 384}), random(kFloat16, {384}),
                                        random(kFloat16, {384}), {1, 1e-5})[0];
  EXPECT_TRUE(Matches(norm.value(), ToleranceFor(kFloat16)));
  EXPECT_TRUE(Matches(ops::Softmax(random(kFloat32, {3, 301}), 1).value(), {1e-5, 0}));
}

TEST_F(GeneratedTest, AttentionTakesEveryLength) {
  for (const int64_t keys : {5, 64, 99}) {
    EXPECT_TRUE(
        Matches(AttentionCase{.dtype = kFloat16, .keys = keys}.AddTo(graph_), {4e-3, 4e-3}));
  }
}

}  // namespace
}  // namespace opserve::testing
