// The fixture on a real GPU, for the GPU bundle.
#include <absl/log/check.h>

#include "kernels/cuda/backend.h"
#include "tests/kernels/cuda/backend_fixture.h"

namespace opserve::testing {
namespace {

// Blocks are not cached, so that compute-sanitizer knows where each tensor ends.
std::unique_ptr<Backend> OpenFirstGpu() {
  auto device = cuda::CudaDevice::Open({}, cuda::BlockCache::kOff);
  CHECK_OK(device);
  return cuda::CreateBackend(*std::move(device));
}

}  // namespace

CudaBackendTest::CudaBackendTest() : backend_(OpenFirstGpu()) {}

}  // namespace opserve::testing
