// Pooling, in row-major and channels-last layouts.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cuda/device.h"

namespace opserve::cuda {

KernelOr PreparePool(const prim::Pool& pool, const KernelRequest& request,
                     const CudaDevice& device);

}  // namespace opserve::cuda
