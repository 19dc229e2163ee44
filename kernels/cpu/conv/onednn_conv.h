// Convolutions with many channels, by oneDNN, on channels-last tensors.
#pragma once

#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Declines where oneDNN has no fast kernel.
KernelOr PrepareOneDnnConv(const KernelRequest& request, const ConvGeometry& geometry,
                           ThreadPool& pool);

}  // namespace opserve::cpu
