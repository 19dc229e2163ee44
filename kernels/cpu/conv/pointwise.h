// 1x1 convolutions of row-major images, as the weights times a matrix of channels by pixels.
// Neither the images nor the weights change their layout.
#pragma once

#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

// Declines unless staying row-major saves copies.
KernelOr PreparePointwiseConv(const KernelRequest& request, const ConvGeometry& geometry,
                              ThreadPool& pool);

}  // namespace opserve::cpu
