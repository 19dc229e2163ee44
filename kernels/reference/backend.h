// The oracle: plain loops with float64 sums. It takes every primitive, and shares no kernel code
// with the other back ends, so that it can disagree with them.
#pragma once

#include <memory>

#include "kernels/backend/backend.h"

namespace opserve::reference {

std::unique_ptr<Backend> CreateBackend(Device& host, int slot_count = 1);

}  // namespace opserve::reference
