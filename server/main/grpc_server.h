// The gRPC server, on a TCP port, a Unix socket or both.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/core/status.h"
#include "server/access/policy.h"
#include "server/main/options.h"
#include "server/transport/grpc/service.h"

namespace opserve {

class Listener {
 public:
  // `policy`, and whatever the services use, outlive the result.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(const ServerOptions& options,
                                                         access::Policy& policy,
                                                         const std::vector<rpc::Service>& services);
  // Cancels the calls that are left, and waits for their handlers.
  ~Listener();

  // To be called a few times a second. It ends calls that have stalled, and moves a drain along.
  void Sweep();
  // Takes no more connections or calls, and tells clients to go elsewhere. Returns at once.
  void BeginDrain();
  // Whether every call and connection has ended since.
  bool has_drained() const;

 private:
  struct Parts;

  explicit Listener(std::unique_ptr<Parts> parts);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace opserve
