// A library may accept a plan and then fail to execute it, so each step has fallbacks.
#pragma once

#include <vector>

#include "kernels/cuda/device.h"

namespace opserve::cuda {

// How many of a library's suggestions a step tries.
inline constexpr int kMaxLibraryCandidates = 8;

// A kernel that runs the first of `candidates`, which all follow `spec`. One that fails to enqueue
// its work is permanently replaced by the next, with a warning.
std::unique_ptr<Kernel> MakeKernelOfCandidates(KernelSpec spec, std::vector<CudaRun> candidates);

}  // namespace opserve::cuda
