#pragma once

#include "kernels/backend/backend.h"
#include "kernels/ir/graph.h"

namespace opserve {

// Makes one composites::FusedProduct of an integer product and the Map that alone reads it, or of
// a float32 matmul and its gate, if `backend` has a kernel for it. It follows FuseMaps.
Graph FuseTails(Graph graph, const Backend& backend);

}  // namespace opserve
