#pragma once

#include "server/transport/grpc/service.h"

namespace grpc {
class ServerContext;
}

namespace opserve::rpc {

// The call's deadline and cancellation, for as long as `context` lives. `limit` brings the deadline
// forward, if it is positive.
RequestContext RequestContextOf(const grpc::ServerContext& context, Seconds limit);

}  // namespace opserve::rpc
