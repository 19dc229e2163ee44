// The primitives that only move elements, of any dtype.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve::cuda {

// A Map whose program is the identity.
KernelOr PrepareCopy(const KernelRequest& request);
KernelOr PrepareConcat(const prim::Concat& concat, const KernelRequest& request);
KernelOr PreparePad(const prim::Pad& pad, const KernelRequest& request);
KernelOr PrepareGather(const prim::Gather& gather, const KernelRequest& request);

}  // namespace opserve::cuda
