// Pooling, in row-major and channels-last layouts.
#pragma once

#include <optional>

#include "kernels/backend/backward.h"

namespace opserve::cuda {

// A window over the whole image gives too few outputs for a thread each, and is a reduction.
std::optional<prim::Reduce> AsReduction(const prim::Pool& pool, const KernelRequest& request);

// Declines all but row-major 2x2 and 3x3 max pools of stride 2.
KernelOr PrepareHalvingPool(const prim::Pool& pool, const KernelRequest& request);
KernelOr PreparePool(const prim::Pool& pool, const KernelRequest& request);

// For kPoolBackward. Declines maxima of large windows, which each of their pixels would search.
KernelOr PreparePoolBackward(const composites::Backward& backward, const KernelRequest& request);

}  // namespace opserve::cuda
