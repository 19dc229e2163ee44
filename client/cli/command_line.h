// The commands and flags of `opserve`, with their help.
#pragma once

#include <functional>

#include "client/cli/context.h"

namespace CLI {
class App;
}  // namespace CLI

namespace opserve::client::cli {

using Action = std::function<ExitCode(Context&)>;

// Parsing with `app` then fills in `flags`, and sets `action` if a command is named. The action
// must not outlive `app`.
void DeclareCommandLine(CLI::App& app, SharedFlags& flags, Action& action);

}  // namespace opserve::client::cli
