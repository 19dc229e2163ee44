#pragma once

#include "kernels/backend/backend.h"
#include "kernels/ir/graph.h"

namespace opserve {

// Makes one composites::kGatherAxes of the Gathers by which one op pads, flips or resizes several
// axes, if `backend` has a kernel for it.
Graph MergeGathers(Graph graph, const Backend& backend);

}  // namespace opserve
