#pragma once

#include "kernels/ir/graph.h"

namespace opserve {

// Shifts the uint8 operands of integer matmuls into int8, the only bytes that a GPU's library
// multiplies, and corrects the sums.
Graph SignOperands(Graph graph);

}  // namespace opserve
