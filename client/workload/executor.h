// Runs one network in either mode.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "opserve/client.h"

namespace opserve::client::workload {

enum class Mode {
  kEager,  // One call per node, with values staying on the server.
  kGraph,  // Built once, and run whole.
};

std::string_view NameOf(Mode mode);
std::optional<Mode> ModeNamed(std::string_view name);

using Executor = std::function<RunResult(const Inputs&)>;

// Checks the network and makes its parameters resident, once for all runs. Both modes refuse the
// same faults, and name the node.
Executor MakeExecutor(Mode mode, const Client& client, const NetworkBuilder& network,
                      const CallOptions& options);

}  // namespace opserve::client::workload
