#pragma once

#include "kernels/backend/backend.h"

namespace opserve::cuda {

KernelOr PrepareRandomBits(const KernelRequest& request);

}  // namespace opserve::cuda
