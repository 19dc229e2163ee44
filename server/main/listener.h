// The gRPC server, with health and reflection beside its services.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/core/status.h"
#include "server/main/options.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace opserve {

class Listener {
 public:
  using Services = std::vector<std::unique_ptr<grpc::Service>>;

  // `services` outlive the result.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(const std::vector<std::string>& addresses,
                                                         const Services& services,
                                                         const ServerOptions& options);
  ~Listener();

  // What health checks say of the whole server, and of inference.
  void SetReady(bool is_ready);
  void TurnHealthOff();
  // Refuses new calls, and cancels those that are left after `grace`.
  void Stop(std::chrono::milliseconds grace);

 private:
  explicit Listener(std::unique_ptr<grpc::Server> server);

  std::unique_ptr<grpc::Server> server_;
  std::optional<bool> is_ready_;
};

}  // namespace opserve
