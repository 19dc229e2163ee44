// The gradients of convolutions and pools.
#include "tests/kernels/cpu/backward_cases.h"
#include "tests/kernels/cuda/backend_fixture.h"

namespace opserve::testing {
namespace {

using enum ConvGradientCase::Of;
using BackwardTest = CudaBackendTest;

TEST_F(BackwardTest, ConvGradientsFollowTheirDefinitions) { CheckConvGradients(backend(), 24); }
TEST_F(BackwardTest, PoolGradientsFollowTheirDefinitions) { CheckPoolGradients(backend(), 60); }

TEST_F(BackwardTest, CudnnTakesTheLayersOfAResNet) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    for (const auto [taps, stride] : {std::pair(3, 1), {3, 2}, {1, 2}, {7, 2}}) {
      auto conv = ConvGradientCase::Ordinary(2, taps == 7 ? 3 : 16, 24, {14, 11});
      conv.dtype = dtype;
      conv.window = {{taps, taps}, {stride, stride}, {1, 1}, Dims(2, taps / 2), Dims(2, taps / 2)};
      EXPECT_TRUE(conv.Matches(backend(), kData, "cuDNN"));
      EXPECT_TRUE(conv.Matches(backend(), kFilter, "cuDNN"));
    }
  }
}

}  // namespace
}  // namespace opserve::testing
