#include "server/main/access_policy.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/main/addresses.h"
#include "server/main/machine.h"

namespace opserve {
namespace {

access::TransportLimits WithDefaults(access::TransportLimits limits) {
  // A quarter for each port, and one for files. Past the process's limit, even probes would fail.
  const int64_t descriptors = RaiseDescriptorLimit() / 4;
  if (limits.max_connections == 0) {
    limits.max_connections = static_cast<int>(std::clamp<int64_t>(descriptors, 1, 4096));
  }
  if (limits.max_bytes_in_flight == 0) {
    limits.max_bytes_in_flight =
        std::clamp(AvailableMemoryBytes() / 8, int64_t{256} << 20, int64_t{4} << 30);
  }
  return limits;
}

absl::StatusOr<access::ServerCredentials> LoadCredentials(const ServerOptions& options) {
  access::ServerCredentials credentials;
  if (!options.tls_cert.empty()) {
    ASSIGN_OR_RETURN(credentials.tls,
                     access::LoadTls({options.tls_cert, options.tls_key, options.tls_client_ca}));
  }
  ASSIGN_OR_RETURN(
      credentials.authenticator,
      access::Authenticator::Create(
          options.token_file, options.tls_client_ca.empty() ? nullptr : credentials.tls->context));
  return credentials;
}

}  // namespace

absl::StatusOr<std::unique_ptr<access::Policy>> LoadAccessPolicy(const ServerOptions& options,
                                                                 Device& host) {
  ASSIGN_OR_RETURN(access::ServerCredentials credentials, LoadCredentials(options));
  if (!credentials.tls && !options.token_file.empty() &&
      (IsExposed(options.address, options.grpc_port) ||
       IsExposed(options.http.address, options.http.port))) {
    spdlog::warn("tokens cross the network as plain text; add --tls-cert and --tls-key");
  }
  return std::make_unique<access::Policy>(WithDefaults(options.transport), host,
                                          std::move(credentials));
}

void ReloadCredentials(const ServerOptions& options, access::Policy& policy) {
  if (options.token_file.empty() && options.tls_cert.empty()) {
    return spdlog::info("SIGHUP: there are no tokens or certificates to reload");
  }
  absl::StatusOr<access::ServerCredentials> credentials = LoadCredentials(options);
  if (!credentials.ok()) {
    return spdlog::error("SIGHUP: keeping the old tokens and certificates: {}",
                         credentials.status().message());
  }
  policy.SetCredentials(*std::move(credentials));
  spdlog::info("SIGHUP: reloaded the tokens and certificates");
}

}  // namespace opserve
