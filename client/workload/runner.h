// Runs a workload file as a test.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "client/workload/executor.h"
#include "opserve/client.h"

namespace opserve::client::workload {

// What takes the place of the file's own settings. The back end is the client's default.
struct Overrides {
  std::optional<Mode> mode;
  std::string precision;
  std::optional<uint64_t> seed;
};

struct Verdict {
  bool passed = false;
  // Why it failed, with the mode and the case. Or a remark on a pass.
  std::string message;
  // Set if it failed because it could not be read or run, and not because of a wrong result.
  std::optional<Error> error;
  // The one that ran. Empty if nothing did.
  std::string backend;
  std::set<std::string> fallbacks;
};

// Stops at the first failure. Never throws Error.
Verdict RunWorkload(const Client& client, const std::filesystem::path& path,
                    const Overrides& overrides = {});

}  // namespace opserve::client::workload
