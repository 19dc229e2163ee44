// Work that a first request should not wait for.
#pragma once

#include "kernels/cuda/device.h"

namespace opserve::cuda {

// Readies a stream for each lane, on the back end's `device`. Each runs a small kernel of every
// family, which loads our code, cuDNN and cuBLASLt, and makes the libraries' handles.
absl::Status WarmUp(const Backend& backend, CudaDevice& device);

}  // namespace opserve::cuda
