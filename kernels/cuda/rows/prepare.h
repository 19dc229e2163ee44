#pragma once

#include "kernels/cuda/device.h"
#include "kernels/cuda/generated/specializable.h"

namespace opserve::cuda {

// For a prim::Composite: a softmax or a norm along the innermost axes.
SpecializableOr PrepareRows(const KernelRequest& request, const CudaDevice& device);

}  // namespace opserve::cuda
