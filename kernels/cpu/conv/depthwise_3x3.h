// The commonest depthwise window, on row-major tensors. It does so little arithmetic that the
// direct kernel's staging would take a third of the time, so this one reads the input where it
// lies.
#pragma once

#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

bool SuitsDepthwise3x3(const ConvGeometry& geometry, DType dtype);

std::unique_ptr<Kernel> PrepareDepthwise3x3(const KernelRequest& request,
                                            const ConvGeometry& geometry, ThreadPool& pool);

}  // namespace opserve::cpu
