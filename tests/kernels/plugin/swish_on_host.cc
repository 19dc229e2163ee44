// The CUDA example's own source, for the host harness.

#include "kernels/cuda/launch.h"

namespace {

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
  const dim3 grid = config->gridDim, block = config->blockDim;
  return opserve::cuda::Launch(kernel,
                               {{grid.x, grid.y, grid.z},
                                {block.x, block.y, block.z},
                                config->dynamicSmemBytes,
                                config->stream},
                               arguments...);
}

}  // namespace

#include "kernels/plugin/examples/swish.cu"  // NOLINT(bugprone-suspicious-include)
