// Gives the intermediates of a plan their places in one arena per device. Those whose lifetimes
// do not overlap share space.
#pragma once

#include "kernels/runtime/plan.h"

namespace opserve {

// Fills Plan::arenas, and the arena and offset of each intermediate storage.
absl::Status AssignArenas(Plan& plan);

}  // namespace opserve
