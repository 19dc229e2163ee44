// Work on a tensor's first axis that the engine does between stages, in host memory.
#pragma once

#include "kernels/core/tensor.h"

namespace opserve {

// `head` and then `tail`, in amortized time proportional to `tail`. The result's buffer has room
// for more rows, though not for more than `appends_left` further tails like this one. So it is for
// one thread, and must pass through Trimmed before anything else reads it. `head` does not change.
absl::StatusOr<Tensor> AppendRows(const Tensor& head, const Tensor& tail, int64_t appends_left,
                                  Device& host);

// The same elements, in a buffer with no room to spare.
absl::StatusOr<Tensor> Trimmed(Tensor tensor);

// As onnx.Gather on axis 0.
absl::StatusOr<Tensor> PickRows(const Tensor& data, const Tensor& indices, Device& host);

}  // namespace opserve
