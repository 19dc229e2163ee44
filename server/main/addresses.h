// Where the server may listen.
#pragma once

#include <string>
#include <vector>

#include "kernels/core/status.h"
#include "server/main/options.h"

namespace opserve {

// An address as a flag gives it, without any brackets.
std::string BareHost(const std::string& address);
std::string HostAndPort(const std::string& address, int port);
// Whether a listener is on, and beyond loopback.
bool IsExposed(const std::string& address, int port);

// gRPC's addresses, as it spells them. Refuses to let any listener, HTTP's too, go beyond loopback
// unless callers are authenticated, or the options allow it.
absl::StatusOr<std::vector<std::string>> ListeningAddresses(const ServerOptions& options);

}  // namespace opserve
