#pragma once

#include "server/models/repository/model.h"
#include "server/models/repository/model_files.h"

namespace opserve::serving {

// Compiles the model's likeliest plans and packs its weights, then runs the configuration's
// `model_warmup` requests. Fails if one of those does, or if the model cannot run at all.
absl::Status WarmUp(const Model& model, const ModelFiles& files, Device& host,
                    const RequestContext& request_context);

}  // namespace opserve::serving
