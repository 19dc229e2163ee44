// Convolutions and matmuls whose operands are narrower than their results, or may be made so.
#pragma once

#include <optional>

#include "kernels/backend/backend.h"

namespace opserve {

// For a kernel of one dtype, the request to prepare instead. Its tensors share a dtype in which
// every product is exact, and the runtime converts to and from the layouts of the kernel's spec.
// Empty for any other node.
std::optional<KernelRequest> WithWidenedOperands(const KernelRequest& request);

// The narrowest dtype in which a Conv or a MatMul may read operand 0 or 1: its own, unless the
// request lets it round. Short sums never round, since they gain nothing, and may be of positions.
DType OperandDTypeOf(const KernelRequest& request, int operand);

}  // namespace opserve
