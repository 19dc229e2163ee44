#pragma once

#include <functional>
#include <memory>

#include "server/rpc/call.h"

namespace grpc {
class Service;
}

namespace opserve::rpc {

// opserve.v1.OpService. `on_device_lost` is called, on a request's thread, each time that a request
// meets a fatal device error.
std::unique_ptr<grpc::Service> CreateOpService(
    const ServerState& server, std::function<void(const absl::Status&)> on_device_lost);

}  // namespace opserve::rpc
