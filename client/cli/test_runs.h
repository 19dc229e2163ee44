// Runs workload files on several sessions at once.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "client/cli/junit.h"
#include "client/workload/runner.h"

namespace opserve::client::cli {

// Whether every later file would fail in the same way on that session.
bool EndsTheSession(const workload::Verdict& verdict);

// Each client takes the next file when it is free, until one ends its session. `on_result` gets the
// results in the order of `files`, one at a time. They stop short only if every session has ended.
void RunInOrder(const std::vector<Client>& clients, const std::vector<std::filesystem::path>& files,
                const workload::Overrides& overrides,
                const std::function<void(TestResult)>& on_result);

}  // namespace opserve::client::cli
