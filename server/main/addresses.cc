#include "server/main/addresses.h"

#include <absl/cleanup/cleanup.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "proto/wire/host.h"

namespace opserve {
namespace {

// The listener replaces a socket file without asking whether a server is behind it.
absl::Status CheckSocketIsFree(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    return Error(Reason::kInvalidRequest, "--unix-socket has {} bytes, and the limit is {}",
                 path.size(), sizeof address.sun_path - 1);
  }
  path.copy(address.sun_path, path.size());
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  const absl::Cleanup closer = [probe] { close(probe); };
  if (connect(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(fmt::format("another server is listening on {}", path));
}

absl::Status CheckIsAllowed(const std::string& address, int port, const ServerOptions& options) {
  const bool authenticates = !options.token_file.empty() || !options.tls_client_ca.empty();
  if (!IsExposed(address, port) || authenticates || options.allow_unauthenticated) {
    return absl::OkStatus();
  }
  return Error(Reason::kInvalidRequest,
               "{:?} is not a loopback address, and anyone who can reach it could use the "
               "server; add --token-file or --tls-client-ca, or if that is what you want, "
               "--allow-unauthenticated",
               BareHost(address));
}

}  // namespace

std::string BareHost(const std::string& address) {
  const bool has_brackets = address.starts_with('[') && address.ends_with(']');
  return has_brackets ? address.substr(1, address.size() - 2) : address;
}

bool IsExposed(const std::string& address, int port) {
  return port != 0 && !wire::IsLoopback(BareHost(address));
}

std::string HostAndPort(const std::string& address, int port) {
  const std::string host = BareHost(address);
  return fmt::format("{}:{}", host.find(':') == std::string::npos ? host : "[" + host + "]", port);
}

absl::StatusOr<std::vector<std::string>> ListeningAddresses(const ServerOptions& options) {
  RETURN_IF_ERROR(CheckIsAllowed(options.address, options.grpc_port, options));
  RETURN_IF_ERROR(CheckIsAllowed(options.http.address, options.http.port, options));
  RETURN_IF_ERROR(CheckIsAllowed(options.metrics.address, options.metrics.port, options));
  std::vector<std::string> addresses;
  if (options.grpc_port != 0) addresses.push_back(HostAndPort(options.address, options.grpc_port));
  if (!options.unix_socket.empty()) {
    RETURN_IF_ERROR(CheckSocketIsFree(options.unix_socket));
    addresses.push_back("unix:" + options.unix_socket);
  }
  if (addresses.empty() && options.http.port == 0) {
    return Error(Reason::kInvalidRequest,
                 "with --grpc-port 0, the server needs a --unix-socket or an --http-port");
  }
  return addresses;
}

}  // namespace opserve
