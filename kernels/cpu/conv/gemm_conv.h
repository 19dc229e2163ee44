// Channels-last convolutions as one GEMM: a row per output pixel, by the filters.
#pragma once

#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu {

class Tail;

// Needs one group, sums in float32, and few of the taps in padding.
KernelOr PrepareGemmConv(const KernelRequest& request, const ConvGeometry& geometry,
                         ThreadPool& pool);

// For an IsPlainIntegerProduct. Needs one group, and sums that cannot leave int32.
KernelOr PrepareIntegerConv(const KernelRequest& request, ThreadPool& pool, const Tail* tail);

}  // namespace opserve::cpu
