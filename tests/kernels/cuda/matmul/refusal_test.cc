#include "tests/kernels/cuda/backend_fixture.h"
#include "tests/kernels/cuda/harness/steering.h"
#include "tests/kernels/cuda/matmul/matmul_case.h"

namespace opserve::testing {
namespace {

using enum DType;
using CublasRefusalTest = CudaBackendTest;

TEST_F(CublasRefusalTest, TheTiledKernelTakesOver) {
  const emu::ScopedFault fault("cublasLt heuristics *", "decline");
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16, kFloat64}) {
    TestGraph graph;
    const Value a = graph.RandomInput({dtype, {2, 67, 19}});
    const Value b = graph.RandomInput({dtype, {1, 19, 65}});
    EXPECT_TRUE(MatMulMatchesReference(backend(), graph, a, b, "tiled",
                                       {true, true, Activation(Opcode::kRelu6)}));
  }
}

}  // namespace
}  // namespace opserve::testing
