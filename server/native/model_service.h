#pragma once

#include "server/inference/core/inference_server.h"
#include "server/native/sessions/session_table.h"
#include "server/transport/grpc/service.h"

namespace opserve::serving {

// opserve.models.v1.ModelService. Its arguments outlive it.
rpc::Service CreateModelService(InferenceServer& server, SessionTable& sessions);

}  // namespace opserve::serving
