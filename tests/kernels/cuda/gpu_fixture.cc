// The fixture on a real GPU, for the GPU bundle.
#include <absl/log/check.h>

#include "kernels/cuda/backend.h"
#include "tests/kernels/cuda/backend_fixture.h"

namespace opserve::testing {
namespace {

// Blocks are not cached, so that compute-sanitizer knows where each tensor ends.
std::unique_ptr<Backend> OpenFirstGpu(cuda::Families families) {
  auto device = cuda::CudaDevice::Open({}, cuda::BlockCache::kOff);
  CHECK_OK(device);
  return cuda::CreateBackend(*std::move(device), std::move(families));
}

}  // namespace

CudaBackendTest::CudaBackendTest(cuda::Families families)
    : backend_(OpenFirstGpu(std::move(families))) {}

}  // namespace opserve::testing
