#pragma once

#include "kernels/backend/backend.h"
#include "kernels/ir/graph.h"

namespace opserve {

// Finds layer norms, RMS norms and softmaxes that are written out as reductions and arithmetic, and
// makes each its composite, if `backend` has a kernel for it. Each Map must still be one operation.
Graph MatchNorms(Graph graph, const Backend& backend);

}  // namespace opserve
