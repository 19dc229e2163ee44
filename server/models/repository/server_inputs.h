// Sorts a network's inputs into those that callers send and those that the server fills.
#pragma once

#include <vector>

#include "server/models/repository/signature.h"

namespace opserve::serving {

// Leaves the callers' in `inputs`, and gives Model::Parts::input_places.
absl::StatusOr<std::vector<size_t>> TakeServerInputs(const inference::ModelConfig& config,
                                                     std::vector<NetworkTensor>& inputs);

}  // namespace opserve::serving
