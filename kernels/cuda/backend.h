// The CUDA back end: cuDNN and cuBLASLt where they win, and our own kernels for the rest.
#pragma once

#include <memory>

#include "kernels/backend/backend.h"
#include "kernels/cuda/device.h"

namespace opserve::cuda {

// Fails if cuDNN or cuBLASLt does not start.
absl::StatusOr<std::unique_ptr<Backend>> CreateBackend(std::unique_ptr<CudaDevice> device);

}  // namespace opserve::cuda
