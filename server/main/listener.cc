#include "server/main/listener.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include "proto/wire/convert.h"

namespace opserve {

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(const std::vector<std::string>& addresses,
                                                          const Services& services,
                                                          const ServerOptions& options) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  // By default a second server silently shares the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  for (const auto& [key, value] : options.grpc_settings) builder.AddChannelArgument(key, value);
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
  if (options.native_api) {
    server->GetHealthCheckService()->SetServingStatus("opserve.v1.OpService", true);
  }
  return std::unique_ptr<Listener>(new Listener(std::move(server)));
}

Listener::Listener(std::unique_ptr<grpc::Server> server) : server_(std::move(server)) {}

Listener::~Listener() = default;

void Listener::SetReady(bool is_ready) {
  if (std::exchange(is_ready_, is_ready) == is_ready) return;
  for (const char* service : {"", "inference.GRPCInferenceService"}) {
    server_->GetHealthCheckService()->SetServingStatus(service, is_ready);
  }
}

void Listener::TurnHealthOff() { server_->GetHealthCheckService()->Shutdown(); }

void Listener::Stop(std::chrono::milliseconds grace) {
  server_->Shutdown(std::chrono::system_clock::now() + grace);
}

}  // namespace opserve
