// Where a model runs, from the `instance_group` of its configuration.
#pragma once

#include "kernels/engine/engine.h"
#include "proto/inference/model_config.pb.h"

namespace opserve::serving {

// Refuses `gpus` that name any other than the server's `gpu`.
absl::StatusOr<const Backend*> ChooseBackend(const inference::ModelConfig& config,
                                             const Engine& engine, int gpu);

void CompleteInstanceGroups(inference::ModelConfig& config, const Backend& backend);

}  // namespace opserve::serving
