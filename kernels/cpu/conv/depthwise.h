// Light depthwise windows on row-major tensors: 3x3, and those that are no wider than their stride.
// They do so little arithmetic that the direct kernel's staging would take a third of the time, so
// this kernel reads the input in place.
#pragma once

#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

inline constexpr int kMaxDepthwiseStride = 4, kMaxDepthwiseRows = 8;

bool SuitsDepthwiseKernel(const ConvGeometry& geometry, DType dtype);

KernelOr PrepareDepthwiseConv(const KernelRequest& request, const ConvGeometry& geometry,
                              ThreadPool& pool);

}  // namespace opserve::cpu
