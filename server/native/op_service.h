#pragma once

#include <functional>

#include "server/native/call.h"
#include "server/transport/grpc/service.h"

namespace opserve::rpc {

// opserve.v1.OpService. `on_device_lost` is called, on a request's thread, each time that a request
// meets a fatal device error.
Service CreateOpService(const ServerState& server,
                        std::function<void(const absl::Status&)> on_device_lost);

}  // namespace opserve::rpc
