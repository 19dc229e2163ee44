// Parses a model, but leaves its weights in the file, so that each is read once and to its place.
#pragma once

#include <onnx/onnx_pb.h>

#include "server/import/common/source.h"

namespace opserve::onnx_import {

// A tensor that is left in the model's own file becomes external data with this key.
inline constexpr std::string_view kInModelFile = "opserve.in_model_file";

absl::Status ParseModel(const model_import::Source& source, onnx::ModelProto& model);

}  // namespace opserve::onnx_import
