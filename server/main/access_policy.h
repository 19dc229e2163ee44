#pragma once

#include <memory>

#include "server/access/policy.h"
#include "server/main/options.h"

namespace opserve {

// Reads the files of tokens and certificates, and fills in the limits that depend on the machine.
absl::StatusOr<std::unique_ptr<access::Policy>> LoadAccessPolicy(const ServerOptions& options,
                                                                 Device& host);

// Reads those files again, and logs the outcome. If any is bad, nothing changes.
void ReloadCredentials(const ServerOptions& options, access::Policy& policy);

}  // namespace opserve
