// A direct convolution on row-major tensors. It is the fastest for depthwise convolutions and for
// few channels, and it takes any other as well. direct_plan.h tells how it works.
#pragma once

#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

KernelOr PrepareDirectConv(const KernelRequest& request, const ConvGeometry& geometry,
                           ThreadPool& pool);

}  // namespace opserve::cpu
