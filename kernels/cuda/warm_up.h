// Work that a first request should not wait for.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve::cuda {

// Runs a small kernel of each family, which loads our code, cuDNN and cuBLASLt. It also shows at
// start-up, rather than in a request, that one of them does not work on this machine.
absl::Status WarmUp(const Backend& backend);

}  // namespace opserve::cuda
