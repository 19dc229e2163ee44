// Makes a host kernel's stray memory access a crash, and an element that it forgets a NaN.
#pragma once

#include <memory>

#include "kernels/backend/backend.h"

namespace opserve::testing {

// Runs each kernel of `inner` twice on copies of its arguments: once with each right after an
// unmapped page, and once with each right before one. The two results must have the same bits.
std::unique_ptr<Backend> Guarded(const Backend& inner);

}  // namespace opserve::testing
