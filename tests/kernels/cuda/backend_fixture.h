// The CUDA back end on the host harness, for use with tests/support/graph_testing.h.
#pragma once

#include <gtest/gtest.h>

#include <memory>

#include "kernels/cuda/device.h"
#include "kernels/cuda/families.h"

namespace opserve::testing {

// The harness's second GPU, which a thread reaches only if it selects it. Blocks are not cached.
std::unique_ptr<cuda::CudaDevice> OpenHarnessDevice(CudaOptions options = {});

class CudaBackendTest : public ::testing::Test {
 protected:
  explicit CudaBackendTest(cuda::Families families = {});

  const Backend& backend() const { return *backend_; }
  cuda::CudaDevice& device() const { return static_cast<cuda::CudaDevice&>(backend_->device()); }

 private:
  const std::unique_ptr<Backend> backend_;
};

}  // namespace opserve::testing
