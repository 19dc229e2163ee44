// prim::Special on the host.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve {

// Computes the elements [begin, end) of row-major tensors.
void ApplySpecial(SpecialFunction function, const KernelArgs& args, int64_t begin, int64_t end);

}  // namespace opserve
