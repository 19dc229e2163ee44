// The primitives that depend on the order of elements.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve::cuda {

KernelOr PrepareTopK(const prim::TopK& top, const KernelRequest& request);
KernelOr PrepareScatter(const prim::Scatter& scatter, const KernelRequest& request);
KernelOr PrepareSuppress(const KernelRequest& request);
KernelOr PrepareCumSum(const KernelRequest& request);

}  // namespace opserve::cuda
