#pragma once

#include "kernels/engine/engine.h"

namespace opserve::op_reference {

inline constexpr std::array kBackends = {"reference", "cpu", "cuda"};

// Has all of kBackends, with CUDA on the host harness.
Engine EngineOfAllBackends();

}  // namespace opserve::op_reference
