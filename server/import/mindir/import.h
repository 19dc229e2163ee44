// Translates what MindSpore 2.0 to 2.7 saves: a .mindir model, and a .ckpt checkpoint. Thread-safe.
#pragma once

#include <optional>

#include "kernels/core/network_spec.h"
#include "server/import/common/source.h"

namespace opserve::mindir_import {

// Inputs and parameters keep their names, and the results become output0, output1 and so on. A
// checkpoint must have all the model's parameters, and replaces them. All that is unsupported comes
// in one INVALID_NETWORK error.
absl::StatusOr<NetworkSpec> Import(const model_import::Source& source,
                                   const std::optional<ByteSource>& checkpoint = std::nullopt);

// Gives a network that has only parameters. It does not read the source's model.
absl::StatusOr<NetworkSpec> ImportCheckpoint(const model_import::Source& source,
                                             const ByteSource& checkpoint);

}  // namespace opserve::mindir_import
