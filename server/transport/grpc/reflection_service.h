#pragma once

#include <vector>

#include "server/transport/grpc/service.h"

namespace opserve::rpc {

// Adds both versions of gRPC's reflection service, which list the others.
void AddReflection(std::vector<Service>& services);

}  // namespace opserve::rpc
