// The files that an ONNX or MindIR model consists of. Errors are thrown, and leave out the model's
// path.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "opserve/array.h"

namespace opserve::client::internal {

enum class ModelFormat { kOnnx, kMindir };

// Each gives the bytes as a uint8 vector.
Array ReadModelFile(const std::filesystem::path& path, ModelFormat format);
Array ReadDataFile(const std::filesystem::path& path);

// The path of each file of external data, by the location that `model` gives it. Refuses one that
// lies outside the model's folder. What is no model has none: the server says what is wrong with
// it.
std::map<std::string, std::filesystem::path> FindDataFiles(const Array& model, ModelFormat format,
                                                           const std::filesystem::path& model_path);

}  // namespace opserve::client::internal
