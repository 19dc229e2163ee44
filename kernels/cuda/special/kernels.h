// The kernel of prim::Special.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/ir/special_function.h"

namespace opserve::cuda {

// The operands beyond the function's own must be readable too.
[[nodiscard]] cudaError_t LaunchSpecial(SpecialFunction function, const double* a, const double* b,
                                        const double* c, int64_t count, double* output,
                                        cudaStream_t stream);

}  // namespace opserve::cuda
