// CUDA's errors as statuses.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "kernels/core/status.h"

namespace opserve::cuda {

// kOutOfMemory, kDeviceLost for an error that outlasts the call, and kInternal for the rest. `what`
// names the attempt: "launching pool". It also clears the thread's last error, which cuDNN and
// cuBLASLt would otherwise take for their own.
absl::Status ToStatus(cudaError_t error, std::string_view what);

}  // namespace opserve::cuda
