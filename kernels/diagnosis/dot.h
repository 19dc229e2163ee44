#pragma once

#include <span>
#include <string>

#include "kernels/engine/engine.h"

namespace opserve::diagnosis {

// The steps of a plan and the values that flow between them, in Graphviz's language. Constants are
// left out. `step_times` has one entry per step, or none.
std::string ToDot(const Network& network, const CompiledPlan& compiled,
                  std::span<const double> step_times);

}  // namespace opserve::diagnosis
