// The real opserved, with the CUDA back end on the host harness.
#pragma once

#include "tests/e2e/server_process.h"

namespace opserve {

// It uses the harness's second GPU, which a thread reaches only if it selects it.
inline ServerProcess::Options OnHarness(std::vector<std::string> flags = {},
                                        std::map<std::string, std::string> environment = {}) {
  flags.insert(flags.end(),
               {"--cuda-library", "kernels/cuda/libopserve_cuda_on_host.so", "--device", "1"});
  return {.flags = std::move(flags), .environment = std::move(environment)};
}

}  // namespace opserve
