// The Open Inference Protocol over REST, with Triton's extensions.
#pragma once

#include "server/transport/http/message.h"

namespace opserve::serving {
class InferenceServer;
}

namespace opserve::http {

// `server` outlives the result.
Handler RestHandler(serving::InferenceServer& server);

}  // namespace opserve::http
