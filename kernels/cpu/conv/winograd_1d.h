// 1-D convolutions of stride 1 with fewer multiplies, by Winograd's method.
#pragma once

#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Declines where the method does not apply, or would not be faster.
KernelOr PrepareWinograd1dConv(const KernelRequest& request, const ConvGeometry& geometry,
                               ThreadPool& pool);

}  // namespace opserve::cpu
