// 3x3 convolutions of stride 1 with fewer multiplies, by Winograd's method.
#pragma once

#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Whether the method applies, to so many pixels that it pays to transform the weights in each run.
bool WinogradRepaysPacking(const ConvGeometry& geometry);

// Declines where the method does not apply, or would not be faster.
KernelOr PrepareWinogradConv(const KernelRequest& request, const ConvGeometry& geometry,
                             ThreadPool& pool);

}  // namespace opserve::cpu
