#pragma once

#include "kernels/ir/graph.h"

namespace opserve {

// Moves what follows a convolution or a float product into it, where nothing else reads the value
// between them: a bias, a residual and an activation go into its epilogue, and a constant scale per
// channel, such as a batch norm's, into its weights. Runs before FuseMaps and FoldConstants.
Graph FuseEpilogues(const Graph& graph);

}  // namespace opserve
