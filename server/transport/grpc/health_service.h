#pragma once

#include <functional>
#include <map>
#include <string>

#include "server/transport/grpc/service.h"

namespace opserve::rpc {

// Whether each service is serving. The empty name stands for the whole server.
using HealthChecks = std::map<std::string, std::function<bool()>>;

// grpc.health.v1.Health. A caller without credentials hears of the whole server, whichever service
// it names.
Service CreateHealthService(const HealthChecks& checks);

}  // namespace opserve::rpc
