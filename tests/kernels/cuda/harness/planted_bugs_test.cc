// Kernels and host code with one bug each, to show that the harness catches that kind.

#include <gtest/gtest.h>

#include <cmath>

#include "kernels/cuda/elements.h"
#include "kernels/cuda/handles.h"
#include "kernels/cuda/launch.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 64;
constexpr size_t kBytes = kThreads * sizeof(float);

class PlantedBugTest : public ::testing::Test {
 protected:
  PlantedBugTest() { EXPECT_EQ(cudaMalloc(reinterpret_cast<void**>(&device_), kBytes), 0); }
  ~PlantedBugTest() override { cudaFree(device_); }

  LaunchConfig Config() const { return {{2}, {kThreads}, kBytes, stream_.get()}; }

  // Gives the array that the kernel leaves behind.
  const float* Run(void (*kernel)(float*), bool wait = true) {
    EXPECT_EQ(Launch(kernel, Config(), device_), cudaSuccess);
    EXPECT_EQ(cudaMemcpyAsync(host_.get(), device_, kBytes, cudaMemcpyDeviceToHost, stream_.get()),
              cudaSuccess);
    if (wait) cudaStreamSynchronize(stream_.get());
    return reinterpret_cast<const float*>(host_.get());
  }

  float* device_ = nullptr;
  const PinnedMemory host_ = AllocatePinned(kBytes).value();
  const OwnedStream stream_ = CreateStream().value();
};

template <bool kHasBarrier>
__global__ void Mirror(float* y) {
  float* shared = DynamicShared<float>();
  shared[threadIdx.x] = threadIdx.x;
  if (kHasBarrier) __syncthreads();
  y[threadIdx.x] = shared[kThreads - 1 - threadIdx.x];
}

TEST_F(PlantedBugTest, AMissingBarrierReadsPoison) {
  const float* y = Run(Mirror<true>);
  EXPECT_EQ(y[0] + y[kThreads - 1], kThreads - 1);
  y = Run(Mirror<false>);
  EXPECT_TRUE(std::isnan(y[0] + y[kThreads - 1]));
}

TEST_F(PlantedBugTest, ARaceBetweenBlocksChangesWithTheOrder) {
  EXPECT_EQ(*Run([](float* y) { *y = blockIdx.x; }), emu::Reversed() ? 0 : 1);
}

TEST_F(PlantedBugTest, AResultReadWithoutWaitingIsPoison) {
  EXPECT_TRUE(std::isnan(*Run(Mirror<true>, /*wait=*/false)));
  cudaStreamSynchronize(stream_.get());
}

TEST_F(PlantedBugTest, DivergentBarriersAndShufflesAbort) {
  const auto barrier = [](float*) {
    if (threadIdx.x < kWarpSize) __syncthreads();
  };
  const auto shuffle = [](float* y) {
    if (threadIdx.x == 0) *y = __shfl_xor_sync(kWholeWarp, 1.0f, 1);
    __syncthreads();
  };
  EXPECT_DEATH(Run(barrier), "divergent __syncthreads");
  EXPECT_DEATH(Run(shuffle), "deadlock");
}

TEST_F(PlantedBugTest, BadLaunchesAreRefused) {
  float on_host[kThreads];
  EXPECT_DEATH((void)Launch(Mirror<true>, Config(), on_host), "host pointer");
  EXPECT_DEATH((void)Launch(Mirror<true>, {}, device_), "default stream");
  for (const LaunchConfig& config : {LaunchConfig{.grid = {0}}, LaunchConfig{.grid = {1, 65536}},
                                     LaunchConfig{.block = {64, 32}}}) {
    EXPECT_EQ(Launch(Mirror<true>, config, device_), cudaErrorInvalidConfiguration);
  }
}

TEST_F(PlantedBugTest, ALaunchWithAnotherGpuCurrentIsRefused) {
  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  EXPECT_EQ(Launch(Mirror<true>, Config(), nullptr), cudaErrorInvalidResourceHandle);
  ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
}

#ifdef __SANITIZE_ADDRESS__
TEST_F(PlantedBugTest, SanitizersSeeBadAccesses) {
  EXPECT_DEATH(Run([](float* y) { y[threadIdx.x + 1] = 0; }), "heap-buffer-overflow");
  EXPECT_DEATH(Run([](float*) { DynamicShared<float>()[kThreads] = 0; }), "heap-buffer-overflow");
  EXPECT_DEATH(Run([](float* y) { StoreVector(y, LoadVector<4>(y + 1)); }), "misaligned address");
  EXPECT_DEATH(Run([](float* y) { StoreVector(y + 1, LoadVector<4>(y)); }), "misaligned address");
  EXPECT_DEATH(*static_cast<volatile float*>(device_) = 0, "use-after-poison");
}
#endif

}  // namespace
}  // namespace opserve::cuda
