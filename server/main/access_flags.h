// The flags for who may call, how much they may bring, and how the server stops.
#pragma once

#include <CLI/CLI.hpp>

#include "server/main/options.h"

namespace opserve {

void AddAccessFlags(CLI::App& app, ServerOptions& options);

// After parsing. Throws CLI11's errors.
void CheckAccessFlags(const ServerOptions& options);

}  // namespace opserve
