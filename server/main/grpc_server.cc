#include "server/main/grpc_server.h"

#include <grpcpp/passive_listener.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "server/access/port.h"
#include "server/main/addresses.h"
#include "server/main/machine.h"
#include "server/transport/grpc/acceptor.h"
#include "server/transport/grpc/admission.h"
#include "server/transport/grpc/unknown_methods.h"

namespace opserve {
namespace {

using access::Clock;
using std::chrono::milliseconds;

// Beyond --max-calls, for probes and for refusals.
constexpr int kSpareCalls = 1024;
// With gRPC's default of 2, it starts and ends a thread for most calls under load.
constexpr int kMaxIdleThreads = 16;
constexpr int kMaxFrameBytes = 4 << 20;
// After this much silence, a ping finds out whether a client's machine has gone.
constexpr std::chrono::minutes kKeepAlive(5);
// What clients get to close their connections in, once a drain has seen the last call.
constexpr milliseconds kFarewell(500);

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
  settings[GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION] =
      0;  // AdmissionControl inflates, within a limit.
  // Left to itself, gRPC widens the window without bound, and a message that waits then fills it.
  settings[GRPC_ARG_HTTP2_BDP_PROBE] = 0;
  settings[GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES] = rpc::MessageBudget::WindowBytes(limits);
  settings[GRPC_ARG_HTTP2_MAX_FRAME_SIZE] = kMaxFrameBytes;
  // Between these two, gRPC would refuse calls at random.
  constexpr int kHeaderBytes = access::kMaxHeaderBytes + transport::StreamTable::kHeaderBytes;
  settings[GRPC_ARG_MAX_METADATA_SIZE] = kHeaderBytes;
  settings[GRPC_ARG_ABSOLUTE_MAX_METADATA_SIZE] = kHeaderBytes;
  for (const auto& [key, value] : settings) builder.AddChannelArgument(key, value);
  // AdmissionControl holds the other services to less.
  builder.SetMaxReceiveMessageSize(limits.max_inference_bytes());
  builder.SetMaxSendMessageSize(limits.max_inference_bytes());

  // Its memory is left unlimited, since gRPC would cancel anyone's calls to get under a limit.
  grpc::ResourceQuota quota;
  quota.SetMaxThreads(limits.max_calls + kSpareCalls);
  builder.SetResourceQuota(quota);
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kMaxIdleThreads);
}

}  // namespace

struct Listener::Parts {
  explicit Parts(access::Policy& policy)
      : connections(policy.limits.max_connections), admission(policy, connections, *streams) {}

  void Disconnect() {
    connections.CloseAll();
    if (server != nullptr) grpc_server_cancel_all_calls(server->c_server());
  }

  const std::shared_ptr<transport::StreamTable> streams =
      std::make_shared<transport::StreamTable>();
  access::Connections connections;
  rpc::AdmissionControl admission;
  std::vector<std::unique_ptr<grpc::Service>> services;
  rpc::UnknownMethods unknown_methods;
  std::unique_ptr<grpc::Server> server;
  // gRPC bounds the connections of each.
  std::unique_ptr<grpc::experimental::PassiveListener> tcp_intake, unix_intake;
  std::unique_ptr<transport::Acceptor> acceptor;
  std::unique_ptr<access::Port> tcp_port, unix_port;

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
    parts->tcp_port = *std::move(port);
    builder.experimental().AddPassiveListener(grpc::InsecureServerCredentials(), parts->tcp_intake);
  }
  if (!options.unix_socket.empty()) {
    auto port = access::Port::OpenUnix(options.unix_socket);
    if (!port.ok())
      return WithContext(port.status(), "cannot listen on unix:" + options.unix_socket);
    parts->unix_port = *std::move(port);
    builder.experimental().AddPassiveListener(grpc::InsecureServerCredentials(),
                                              parts->unix_intake);
  }
  for (const rpc::Service& service : services) {
    builder.RegisterService(parts->services.emplace_back(parts->admission.Guard(service)).get());
  }
  builder.RegisterCallbackGenericService(&parts->unknown_methods);
  ASSIGN_OR_RETURN(parts->acceptor,
                   transport::Acceptor::Start(parts->streams, policy.limits.max_calls + kSpareCalls,
                                              std::clamp(AvailableCpus(), 2, 16)));
  parts->server = builder.BuildAndStart();
  if (parts->server == nullptr) return absl::UnavailableError("gRPC did not start");
  if (parts->tcp_port != nullptr) {
    parts->tcp_port->Accept([&parts = *parts, &policy](int socket, const std::string& peer) {
      parts.connections.Add(socket, peer);
      const auto credentials = policy.credentials();
      SSL_CTX* tls = credentials->tls ? credentials->tls->context.get() : nullptr;
      parts.acceptor->Accept(socket, peer, tls, *parts.tcp_intake);
    });
  }
  if (parts->unix_port != nullptr) {
    parts->unix_port->Accept([&parts = *parts](int socket, const std::string& peer) {
      parts.acceptor->Accept(socket, peer, /*tls=*/nullptr, *parts.unix_intake);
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
  parts_->admission.Sweep();
  parts_->acceptor->Sweep();
  if (!parts_->drainer.joinable()) return;
  if (parts_->admission.is_busy()) parts_->last_busy = Clock::now();
  if (Clock::now() - parts_->last_busy >= kFarewell) parts_->Disconnect();
}

void Listener::BeginDrain() {
  Parts& parts = *parts_;
  if (parts.drainer.joinable()) return;
  parts.tcp_port.reset();
  parts.unix_port.reset();
  parts.admission.BeginDrain();
  parts.last_busy = Clock::now();
  parts.drainer = std::jthread([&parts] {
    parts.server->Shutdown();
    parts.has_drained = true;
  });
}

bool Listener::has_drained() const { return parts_->has_drained; }

}  // namespace opserve
