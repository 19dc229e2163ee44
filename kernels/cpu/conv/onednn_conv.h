// Convolutions with many channels, by oneDNN, on channels-last tensors.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Gives kUnsupported where oneDNN has no fast kernel.
KernelOr PrepareOneDnnConv(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
