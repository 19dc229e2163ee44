// The Open Inference Protocol over gRPC, with Triton's extensions.
#pragma once

#include "server/access/transport_limits.h"
#include "server/transport/grpc/service.h"

namespace opserve::serving {
class InferenceServer;
}

namespace opserve {

// inference.GRPCInferenceService. `server` outlives the result. Its streams may together start
// `limits.max_calls` threads, to serve their requests side by side.
rpc::Service CreateInferenceService(serving::InferenceServer& server,
                                    const access::TransportLimits& limits);

}  // namespace opserve
