#pragma once

#include "kernels/cuda/device.h"

namespace opserve::cuda {

// For a prim::Composite: Softmax, LogSoftmax or LayerNorm along the innermost axes.
KernelOr PrepareRows(const KernelRequest& request, const CudaDevice& device);

}  // namespace opserve::cuda
