#include "tests/kernels/ops/all_backends.h"

#include "kernels/cpu/backend.h"
#include "kernels/cuda/backend.h"
#include "kernels/reference/backend.h"

namespace opserve::op_reference {

Engine EngineOfAllBackends() {
  EngineConfig config;
  config.backends.push_back(cuda::CreateBackend(cuda::CudaDevice::Open({}).value()));
  config.backends.push_back(cpu::CreateBackend(UnmeteredHost(), 1));
  config.backends.push_back(reference::CreateBackend(UnmeteredHost(), 1));
  return Engine(std::move(config));
}

}  // namespace opserve::op_reference
