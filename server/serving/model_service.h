#pragma once

#include <memory>

#include "server/serving/inference_server.h"
#include "server/state/session_table.h"

namespace grpc {
class Service;
}

namespace opserve::serving {

// opserve.models.v1.ModelService. Its arguments outlive it.
std::unique_ptr<grpc::Service> CreateModelService(InferenceServer& server, SessionTable& sessions);

}  // namespace opserve::serving
