#pragma once

#include <span>

#include "server/serving/request.h"

namespace opserve::serving {

// Adds the outputs that were asked for, as raw contents or to shared memory. `computed` is in the
// network's order.
absl::Status WriteOutputs(std::span<const RequestedOutput> wanted,
                          std::span<const OutputPart> computed, const Signature& signature,
                          Device& host, inference::ModelInferResponse& response);

}  // namespace opserve::serving
