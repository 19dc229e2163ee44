#pragma once

#include "server/rpc/service.h"
#include "server/serving/inference_server.h"
#include "server/state/session_table.h"

namespace opserve::serving {

// opserve.models.v1.ModelService. Its arguments outlive it.
rpc::Service CreateModelService(InferenceServer& server, SessionTable& sessions);

}  // namespace opserve::serving
