// A batch of float32 vectors, each times a matrix that at most a few share, as in a decoder's
// attention. The matrices grow with each token, so this kernel packs nothing and generates no code.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Declines any other matmul. The kernel applies no activation.
KernelOr PrepareGemv(const KernelRequest& request, ThreadPool& pool);

}  // namespace opserve::cpu
