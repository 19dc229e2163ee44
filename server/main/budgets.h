// From the flags and the machine to what the engine and the sessions may use.
#pragma once

#include "kernels/engine/engine.h"
#include "server/main/limit_flags.h"
#include "server/native/sessions/session_table.h"

namespace opserve {

MemoryBudget HostBudget(const LimitOptions& limits);

// With no back ends yet.
EngineConfig EngineLimits(const LimitOptions& limits, const Device& host);

SessionPolicy PolicyOf(const LimitOptions& limits, const Engine& engine);

}  // namespace opserve
