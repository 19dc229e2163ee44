// A value that a loop appends to has a new shape in each iteration. If a plan read it, each
// iteration would compile one, and copy the whole value. So where a loop only joins rows to its
// end, picks rows from it and passes it on, the engine does that between stages, and no plan sees
// it.
#pragma once

#include "kernels/compiler/schedule.h"

namespace opserve {

// Sets `is_growing` for such values, and the kinds of the calls on them.
void MarkGrowingValues(Schedule& schedule);

}  // namespace opserve
