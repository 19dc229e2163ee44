// Runs a Conv or a MatMul whose operands are narrower than its result on a kernel of one dtype.
#pragma once

#include <optional>

#include "kernels/backend/backend.h"

namespace opserve {

// For such a node, the request to prepare instead. Its tensors share a dtype in which every product
// is exact, and the runtime converts to and from the layouts of the kernel's spec. Empty for any
// other node.
std::optional<KernelRequest> WithWidenedOperands(const KernelRequest& request);

}  // namespace opserve
