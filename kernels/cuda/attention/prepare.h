#pragma once

#include "kernels/cuda/generated/specializable.h"

namespace opserve::cuda {

// For composites::Attention. Of the adjustments of the weights, it takes only a guard against NaN.
SpecializableOr PrepareAttention(const KernelRequest& request);

}  // namespace opserve::cuda
