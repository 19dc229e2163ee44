#pragma once

#include "kernels/backend/backend.h"
#include "kernels/ir/graph.h"

namespace opserve {

// Lets float32 convolutions and matmuls with constant weights read the narrow values that their
// operands were widened from: 16-bit floats, or quantised bytes. Those of bytes become integer
// products, whose sums are then scaled, if `backend` has a kernel that does both. On a GPU, only
// matmuls do.
Graph NarrowOperands(Graph graph, const Backend& backend);

}  // namespace opserve
