#pragma once

#include "kernels/backend/backend.h"
#include "kernels/ir/graph.h"

namespace opserve {

// Makes one composites::Attention of each matmul, softmax and matmul, with the Maps between them,
// if nothing else reads their values and `backend` has a kernel for it. It follows FuseMaps.
Graph FuseAttention(Graph graph, const Backend& backend);

}  // namespace opserve
