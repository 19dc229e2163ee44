// prim::Special on the host.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve {

// For a function of one operand.
double ApplySpecial(SpecialFunction function, double x);

// Computes the elements [begin, end) of row-major tensors.
void ApplySpecial(SpecialFunction function, const KernelArgs& args, int64_t begin, int64_t end);

}  // namespace opserve
