// Finds out which dtypes of an op a back end runs by itself, by having it run them.
#pragma once

#include <string>
#include <vector>

#include "kernels/runtime/engine.h"

namespace opserve::op_reference {

// Those of the op's dtypes in which `backend` runs its sample call with no fallback. Any other
// failure of the call is an error: the sample is wrong, or the op does not take what it declares.
absl::StatusOr<std::vector<DType>> NativeDTypes(Engine& engine, const std::string& backend,
                                                const OpSignature& op);

}  // namespace opserve::op_reference
