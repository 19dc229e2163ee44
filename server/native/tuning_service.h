#pragma once

#include <functional>

#include "server/native/call.h"
#include "server/transport/grpc/service.h"

namespace opserve::rpc {

// opserve.v1.TuningService. The arguments are those of CreateOpService.
Service CreateTuningService(const ServerState& server,
                            std::function<void(const absl::Status&)> on_device_lost);

}  // namespace opserve::rpc
