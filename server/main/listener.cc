#include "server/main/listener.h"

#include <absl/cleanup/cleanup.h>
#include <arpa/inet.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "proto/wire/convert.h"

namespace opserve {
namespace {

bool IsLoopback(const std::string& host) {
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return host == "localhost";
}

// gRPC replaces a socket file without asking whether a server is behind it.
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

}  // namespace

absl::StatusOr<std::vector<std::string>> ListeningAddresses(const ServerOptions& options) {
  std::vector<std::string> addresses;
  if (options.grpc_port != 0) {
    std::string host = options.address;
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    if (!IsLoopback(host) && !options.allow_unauthenticated) {
      return Error(Reason::kInvalidRequest,
                   "{:?} is not a loopback address, and anyone who can reach it could use the "
                   "server; if that is what you want, add --allow-unauthenticated",
                   host);
    }
    if (host.find(':') != std::string::npos) host = "[" + host + "]";
    addresses.push_back(fmt::format("{}:{}", host, options.grpc_port));
  }
  if (!options.unix_socket.empty()) {
    RETURN_IF_ERROR(CheckSocketIsFree(options.unix_socket));
    addresses.push_back("unix:" + options.unix_socket);
  }
  if (addresses.empty()) {
    return Error(Reason::kInvalidRequest, "with --grpc-port 0, the server needs a --unix-socket");
  }
  return addresses;
}

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(const std::vector<std::string>& addresses,
                                                          const Services& services) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  // By default a second server silently shares the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(wire::kMaxMessageBytes);
  builder.SetMaxSendMessageSize(wire::kMaxMessageBytes);
  for (const std::string& address : addresses) {
    builder.AddListeningPort(address, grpc::InsecureServerCredentials());
  }
  for (const auto& service : services) builder.RegisterService(service.get());
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) {
    return absl::UnavailableError(
        fmt::format("cannot listen on {}", fmt::join(addresses, " and ")));
  }
  server->GetHealthCheckService()->SetServingStatus("opserve.v1.OpService", true);
  return std::unique_ptr<Listener>(new Listener(std::move(server)));
}

Listener::Listener(std::unique_ptr<grpc::Server> server) : server_(std::move(server)) {}

Listener::~Listener() = default;

void Listener::TurnHealthOff() { server_->GetHealthCheckService()->Shutdown(); }

void Listener::Stop(std::chrono::milliseconds grace) {
  server_->Shutdown(std::chrono::system_clock::now() + grace);
}

}  // namespace opserve
