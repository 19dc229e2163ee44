// The primitives that run a Program: Map and Reduce.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cuda/device.h"

namespace opserve::cuda {

KernelOr PrepareMap(const prim::Map& map, const KernelRequest& request);
KernelOr PrepareReduce(const prim::Reduce& reduce, const KernelRequest& request,
                       const CudaDevice& device);

}  // namespace opserve::cuda
