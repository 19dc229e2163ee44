#pragma once

#include <functional>
#include <memory>

#include "server/rpc/call.h"

namespace grpc {
class Service;
}

namespace opserve::rpc {

// opserve.v1.DiagnosisService. The arguments are those of CreateOpService.
std::unique_ptr<grpc::Service> CreateDiagnosisService(
    const ServerState& server, std::function<void(const absl::Status&)> on_device_lost);

}  // namespace opserve::rpc
