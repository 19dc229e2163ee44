// Translates an ONNX model into a network of `onnx.` ops.
#pragma once

#include "kernels/core/network_spec.h"
#include "server/import/common/source.h"

namespace opserve::onnx_import {

// Inputs and outputs keep their names, and initializers become parameters of theirs. All that is
// unsupported comes in one INVALID_NETWORK error. Shapes are checked only once it is compiled.
// Thread-safe.
absl::StatusOr<NetworkSpec> Import(const model_import::Source& source);

}  // namespace opserve::onnx_import
