// composites::kPositionsOfOnes.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve::cpu {

KernelOr PreparePositionsOfOnes(const KernelRequest& request);

}  // namespace opserve::cpu
