// What the kernels of the backward composites share.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/ir/composites.h"

namespace opserve {

// The Conv or the Pool whose gradient `request` asks for. Each of its tensors has the layout that
// the request gives to it or to its gradient.
KernelRequest ForwardOf(const composites::Backward& backward, const KernelRequest& request);

}  // namespace opserve
