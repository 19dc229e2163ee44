// The files that an ONNX model consists of. Errors are thrown, and leave out the model's path.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "opserve/array.h"

namespace opserve::client::internal {

// Each gives the bytes as a uint8 vector.
Array ReadModelFile(const std::filesystem::path& path);
Array ReadDataFile(const std::filesystem::path& path);

// The path of each file of external data, by the location that `model` gives it. Refuses one that
// lies outside the model's folder. What is no model has none: the server says what is wrong with
// it.
std::map<std::string, std::filesystem::path> FindDataFiles(const Array& model,
                                                           const std::filesystem::path& model_path);

}  // namespace opserve::client::internal
