#pragma once

#include "kernels/cuda/device.h"

namespace opserve::cuda {

// For a request that IsRecurrent.
KernelOr PrepareRecurrent(const KernelRequest& request);

}  // namespace opserve::cuda
