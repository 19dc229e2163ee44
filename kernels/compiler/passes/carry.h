// Carrying values from one stage of a run to the next, so that no work is done twice.
#pragma once

#include <span>
#include <vector>

#include "kernels/ir/graph.h"

namespace opserve {

// The values that are computed on the way to the graph's outputs, and that `read_later` needs too.
Values FindCarried(const Graph& graph, std::span<const Value> read_later);

// Makes these values further inputs, in this order. Every value keeps its number.
void TakeAsInputs(Graph& graph, std::span<const Value> carried);

}  // namespace opserve
