#pragma once

#include "kernels/ir/graph.h"

namespace opserve {

// Merges each Map into the Maps and Reduces that read it, within the limits of a Program, and
// writes scalar constants into the programs. No result changes.
Graph FuseMaps(Graph graph);

}  // namespace opserve
