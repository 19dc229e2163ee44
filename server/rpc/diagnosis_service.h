#pragma once

#include <functional>

#include "server/rpc/call.h"
#include "server/rpc/service.h"

namespace opserve::rpc {

// opserve.v1.DiagnosisService. The arguments are those of CreateOpService.
Service CreateDiagnosisService(const ServerState& server,
                               std::function<void(const absl::Status&)> on_device_lost);

}  // namespace opserve::rpc
