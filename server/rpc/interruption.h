#pragma once

#include <chrono>

#include "kernels/runtime/interruption.h"

namespace grpc {
class ServerContext;
}

namespace opserve::rpc {

using Seconds = std::chrono::duration<double>;

// The call's deadline and cancellation, for as long as `context` lives. `limit` brings the deadline
// forward, if it is positive.
Interruption InterruptionOf(const grpc::ServerContext& context, Seconds limit = {});

}  // namespace opserve::rpc
