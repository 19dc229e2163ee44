#include "tests/kernels/cuda/backend_fixture.h"

#include <absl/log/check.h>

#include "kernels/cuda/backend.h"

namespace opserve::testing {

std::unique_ptr<cuda::CudaDevice> OpenHarnessDevice(CudaOptions options) {
  options.device = 1;
  auto device = cuda::CudaDevice::Open(options, cuda::BlockCache::kOff);
  CHECK_OK(device);
  // Opening it made it current. A server's threads start on the first GPU.
  CHECK_EQ(cudaSetDevice(0), cudaSuccess);
  return *std::move(device);
}

CudaBackendTest::CudaBackendTest(cuda::Families families)
    : backend_(cuda::CreateBackend(OpenHarnessDevice(), std::move(families))) {}

}  // namespace opserve::testing
