#pragma once

#include "kernels/ir/program.h"

namespace opserve {

// Whether it gives 0 for NaN, and any other value of its one input as it is. PyTorch puts such a
// guard after the softmax of attention.
bool IsNanGuard(const Program& program);

}  // namespace opserve
