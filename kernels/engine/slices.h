// vmap as a loop over whole runs, for control flow that differs from slice to slice.
#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "kernels/core/network_spec.h"

namespace opserve {

using RunSlice = absl::FunctionRef<absl::StatusOr<std::vector<Tensor>>(std::vector<Tensor> inputs)>;

// Slices and stacks in the memory of `host`. Each output must have one type in all slices.
absl::StatusOr<std::vector<Tensor>> RunSliceBySlice(const Vmap& vmap, std::vector<Tensor> inputs,
                                                    Device& host, RunSlice run);

}  // namespace opserve
