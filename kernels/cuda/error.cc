#include "kernels/cuda/error.h"

namespace opserve::cuda {
namespace {

Reason ReasonOf(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation: return Reason::kOutOfMemory;
    // After these, CUDA's documentation says that the process must be relaunched.
    case cudaErrorAssert:
    case cudaErrorContained:
    case cudaErrorExternalDevice:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
    case cudaErrorMpsClientTerminated:
    case cudaErrorTensorMemoryLeak:
    // After these, the hardware or the driver cannot be trusted.
    case cudaErrorContextIsDestroyed:
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorUnknown: return Reason::kDeviceLost;
    default: return Reason::kInternal;
  }
}

}  // namespace

absl::Status ToStatus(cudaError_t error, std::string_view what) {
  if (error == cudaSuccess) [[likely]] {
    return absl::OkStatus();
  }
  cudaGetLastError();
  return Error(ReasonOf(error), "CUDA failed while {}: {} ({})", what, cudaGetErrorString(error),
               cudaGetErrorName(error));
}

}  // namespace opserve::cuda
