// The Open Inference Protocol over gRPC, with Triton's extensions.
#pragma once

#include <memory>

namespace grpc {
class Service;
}

namespace opserve::serving {
class InferenceServer;
}

namespace opserve {

// inference.GRPCInferenceService. `server` outlives the result.
std::unique_ptr<grpc::Service> CreateInferenceService(serving::InferenceServer& server);

}  // namespace opserve
