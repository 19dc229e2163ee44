// Triton's flags that each take many settings: for traces, for the response cache and for metrics.
#pragma once

#include <CLI/CLI.hpp>

#include "server/main/options.h"

namespace opserve {

void AddConfigFlags(CLI::App& app, ServerOptions& options);

}  // namespace opserve
