// The one symbol that libopserve_cuda.so exports.

#include "kernels/backend/cuda_entry.h"
#include "kernels/cuda/backend.h"
#include "kernels/cuda/warm_up.h"

namespace opserve {
namespace {

absl::StatusOr<std::unique_ptr<Backend>> CreateWarmBackend(const CudaOptions& options) {
  ASSIGN_OR_RETURN(auto device, cuda::CudaDevice::Open(options));
  cuda::CudaDevice& gpu = *device;
  ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, cuda::CreateBackend(std::move(device)));
  RETURN_IF_ERROR(cuda::WarmUp(*backend, gpu));
  return backend;
}

}  // namespace

extern "C" CreateCudaBackendFunction OpserveCreateCudaBackend;

void OpserveCreateCudaBackend(const CudaOptions& options,
                              absl::StatusOr<std::unique_ptr<Backend>>& result) {
  result = CreateWarmBackend(options);
  if (!result.ok()) result = MakeError(Reason::kBackendUnavailable, result.status().message());
}

}  // namespace opserve
