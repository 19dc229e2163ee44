#pragma once

#include "kernels/engine/engine.h"
#include "server/main/options.h"

namespace opserve {

// The back ends that the options ask for and the machine has. It also loads the plugins, so it
// comes before any use of the ops. Fails on a bad plugin, and if `--backend cuda` was given and
// CUDA is unavailable.
absl::StatusOr<EngineConfig> CreateBackends(const ServerOptions& options, Device& host);

}  // namespace opserve
