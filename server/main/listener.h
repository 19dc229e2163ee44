// The gRPC server: where it listens, with health and reflection beside its services.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "kernels/core/status.h"
#include "server/main/options.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace opserve {

// As gRPC spells them. Refuses to go beyond loopback unless the options allow it.
absl::StatusOr<std::vector<std::string>> ListeningAddresses(const ServerOptions& options);

class Listener {
 public:
  using Services = std::vector<std::unique_ptr<grpc::Service>>;

  // `services` outlive the result.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(const std::vector<std::string>& addresses,
                                                         const Services& services);
  ~Listener();

  void TurnHealthOff();
  // Refuses new calls, and cancels those that are left after `grace`.
  void Stop(std::chrono::milliseconds grace);

 private:
  explicit Listener(std::unique_ptr<grpc::Server> server);

  std::unique_ptr<grpc::Server> server_;
};

}  // namespace opserve
