// Every listener of the server: gRPC, REST and metrics.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/main/grpc_server.h"
#include "server/main/options.h"
#include "server/transport/http/server.h"

namespace opserve {

// What the listeners serve.
struct Offerings {
  std::vector<rpc::Service> services;
  http::Handler rest;
  std::function<std::string()> scrape;
};

// For use by one thread. Its end cuts off whatever is still running.
class Listeners {
 public:
  // `policy` outlives it.
  explicit Listeners(access::Policy& policy)
      : policy_(policy), open_policy_(policy.limits, policy.host) {}

  // Returns where it listens, such as "REST on 127.0.0.1:8000". If an HTTP port is only a default
  // and is busy, it warns.
  absl::StatusOr<std::vector<std::string>> Start(const ServerOptions& options,
                                                 const Offerings& offerings);

  // To be called a few times a second.
  void Sweep();
  // Asks REST's callers to reconnect, which a load balancer then sends elsewhere.
  void StopKeepingAlive();
  // Closes the ports, but for that of the metrics and its probes. Running calls go on.
  void BeginDrain();
  bool has_drained() const;

 private:
  access::Policy& policy_;
  access::Policy open_policy_;  // The metrics' port has no TLS and needs no credentials.
  std::unique_ptr<http::Server> metrics_, rest_;
  std::unique_ptr<Listener> grpc_;
};

}  // namespace opserve
