// Convolutions with many channels, and their gradients, by oneDNN, on channels-last tensors.
#pragma once

#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Declines where oneDNN has no fast kernel.
KernelOr PrepareOneDnnConv(const KernelRequest& request, const ConvGeometry& geometry,
                           ThreadPool& pool);

// These take the request of the forward convolution, and give kernels for its composites. They
// compute in float32, and write the gradient of the weight row-major.
KernelOr PrepareOneDnnBackwardData(const KernelRequest& forward, ThreadPool& pool);
KernelOr PrepareOneDnnBackwardFilter(const KernelRequest& forward, ThreadPool& pool);

}  // namespace opserve::cpu
