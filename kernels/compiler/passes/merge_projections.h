#pragma once

#include "kernels/ir/graph.h"

namespace opserve {

// Makes the matmuls of one tensor with several constant matrices, such as attention's Q, K and V,
// one matmul whose result is sliced. It joins their weights and biases, which then have to be
// folded.
Graph MergeProjections(Graph graph);

}  // namespace opserve
