#include "server/main/listener.h"

#include <grpcpp/passive_listener.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "proto/wire/convert.h"
#include "server/access/port.h"
#include "server/main/addresses.h"
#include "server/rpc/gate.h"

namespace opserve {
namespace {

using access::Clock;
using std::chrono::milliseconds;

// Beyond --max-calls, for probes and for refusals.
constexpr int kSpareCalls = 1024;
// After this much silence, a ping finds out whether a client's machine has gone.
constexpr std::chrono::minutes kKeepAlive(5);
// What clients get to close their connections in, once a drain has seen the last call.
constexpr milliseconds kFarewell(500);

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const access::Policy& policy) {
  const auto credentials = policy.credentials();
  if (!credentials->tls) return grpc::InsecureServerCredentials();
  const access::TlsFiles& pem = credentials->tls->pem;
  grpc::SslServerCredentialsOptions options(pem.client_ca.empty()
                                                ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                                : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = pem.client_ca;
  options.pem_key_cert_pairs.push_back({pem.key, pem.certificate});
  return grpc::SslServerCredentials(options);
}

void SetLimits(const access::TransportLimits& limits, std::map<std::string, int> settings,
               grpc::ServerBuilder& builder) {
  const auto set_default = [&](const char* key, auto duration) {
    settings.try_emplace(key, static_cast<int>(std::chrono::ceil<milliseconds>(duration).count()));
  };
  set_default(GRPC_ARG_MAX_CONNECTION_IDLE_MS, access::kIdleConnectionTimeout);
  set_default(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, access::kHandshakeTimeout);
  set_default(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepAlive);
  if (limits.max_connection_age_seconds > 0) {
    set_default(GRPC_ARG_MAX_CONNECTION_AGE_MS, rpc::Seconds(limits.max_connection_age_seconds));
  }
  settings[GRPC_ARG_MAX_CONCURRENT_STREAMS] = limits.max_calls + kSpareCalls;
  // For the Unix socket. On TCP, Connections keeps the count well under this.
  settings[GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS] = limits.max_connections + kSpareCalls;
  settings[GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION] = 0;  // Gate inflates, within a limit.
  // Between these two, gRPC would refuse calls at random.
  settings[GRPC_ARG_MAX_METADATA_SIZE] = access::kMaxHeaderBytes;
  settings[GRPC_ARG_ABSOLUTE_MAX_METADATA_SIZE] = access::kMaxHeaderBytes;
  for (const auto& [key, value] : settings) builder.AddChannelArgument(key, value);
  // Gate holds the other services to less.
  builder.SetMaxReceiveMessageSize(limits.max_inference_bytes());
  builder.SetMaxSendMessageSize(limits.max_inference_bytes());

  // Only gRPC sees a message that is still arriving. Near this size it slows senders, and past it
  // cancels calls.
  grpc::ResourceQuota quota;
  quota.Resize(limits.max_bytes_in_flight + limits.max_inference_bytes() + wire::kMaxMessageBytes);
  quota.SetMaxThreads(limits.max_calls + kSpareCalls);
  builder.SetResourceQuota(quota);
}

}  // namespace

struct Listener::Parts {
  explicit Parts(access::Policy& policy)
      : connections(policy.limits.max_connections), gate(policy, connections) {}

  void Disconnect() {
    connections.CloseAll();
    if (server != nullptr) grpc_server_cancel_all_calls(server->c_server());
  }

  access::Connections connections;
  rpc::Gate gate;
  std::vector<std::unique_ptr<grpc::Service>> services;
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<grpc::experimental::PassiveListener> intake;
  std::unique_ptr<access::Port> port;

  Clock::time_point last_busy;
  std::atomic<bool> has_drained = false;
  std::jthread drainer;
};

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(
    const ServerOptions& options, access::Policy& policy,
    const std::vector<rpc::Service>& services) {
  auto parts = std::make_unique<Parts>(policy);
  grpc::ServerBuilder builder;
  SetLimits(policy.limits, options.grpc_settings, builder);
  if (options.grpc_port != 0) {
    auto port = access::Port::Open(BareHost(options.address), options.grpc_port);
    if (!port.ok()) {
      return WithContext(port.status(),
                         "cannot listen on " + HostAndPort(options.address, options.grpc_port));
    }
    parts->port = *std::move(port);
    builder.experimental().AddPassiveListener(CredentialsOf(policy), parts->intake);
  }
  if (!options.unix_socket.empty()) {
    builder.AddListeningPort("unix:" + options.unix_socket, grpc::InsecureServerCredentials());
  }
  for (const rpc::Service& service : services) {
    builder.RegisterService(parts->services.emplace_back(parts->gate.Guard(service)).get());
  }
  parts->server = builder.BuildAndStart();
  if (parts->server == nullptr) {
    return absl::UnavailableError(options.unix_socket.empty()
                                      ? "gRPC did not start"
                                      : "cannot listen on unix:" + options.unix_socket);
  }
  if (parts->port != nullptr) {
    parts->port->Accept([&parts = *parts](int socket, const std::string& peer) {
      parts.connections.Add(socket, peer);
      if (!parts.intake->AcceptConnectedFd(socket).ok()) close(socket);
    });
  }
  return std::unique_ptr<Listener>(new Listener(std::move(parts)));
}

Listener::Listener(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Listener::~Listener() {
  BeginDrain();
  if (!has_drained()) parts_->Disconnect();
}

void Listener::Sweep() {
  parts_->gate.Sweep();
  if (!parts_->drainer.joinable()) return;
  if (parts_->gate.is_busy()) parts_->last_busy = Clock::now();
  if (Clock::now() - parts_->last_busy >= kFarewell) parts_->Disconnect();
}

void Listener::BeginDrain() {
  Parts& parts = *parts_;
  if (parts.drainer.joinable()) return;
  parts.port.reset();
  parts.gate.BeginDrain();
  parts.last_busy = Clock::now();
  parts.drainer = std::jthread([&parts] {
    parts.server->Shutdown();
    parts.has_drained = true;
  });
}

bool Listener::has_drained() const { return parts_->has_drained; }

}  // namespace opserve
