// The kernel of prim::RandomBits.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace opserve::cuda {

[[nodiscard]] cudaError_t LaunchRandomBits(const uint32_t* key, int64_t count, uint32_t* output,
                                           cudaStream_t stream);

}  // namespace opserve::cuda
