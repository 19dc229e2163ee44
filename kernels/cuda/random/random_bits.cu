#include "kernels/backend/philox.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/random/kernels.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 256;

// A thread per value of the counter.
__global__ void __launch_bounds__(kThreads)
    RandomBitsKernel(const uint32_t* key, int64_t count, uint32_t* output) {
  const int64_t block = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (block * kPhiloxBlockSize < count) WritePhiloxBlock(key, block, count, output);
}

}  // namespace

cudaError_t LaunchRandomBits(const uint32_t* key, int64_t count, uint32_t* output,
                             cudaStream_t stream) {
  const int64_t threads = BlocksFor(count, kPhiloxBlockSize);
  return Launch(RandomBitsKernel, {{BlocksFor(threads, kThreads)}, {kThreads}, 0, stream}, key,
                count, output);
}

}  // namespace opserve::cuda
