// What an import is given.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "kernels/core/tensor.h"
#include "server/files/byte_source.h"

namespace opserve::model_import {

struct Source {
  ByteSource model;
  // External data, by the location that the model gives it. The import opens no file.
  std::map<std::string, ByteSource> files;
  // If set, gives the external data that `files` lacks. The location stays in the model's folder.
  std::function<absl::StatusOr<ByteSource>(const std::string& location)> find_file;
  // Makes a host tensor for each parameter.
  std::function<absl::StatusOr<Tensor>(const TensorType&)> allocate = [](const TensorType& type) {
    return Tensor::Allocate(type);
  };
  // Told before anything large is read, and again as that grows, how much memory the weights and
  // the parsed model will take in all. An error ends the import.
  std::function<absl::Status(int64_t bytes)> expect = [](int64_t) { return absl::OkStatus(); };
  // Asked often. An error ends the import.
  std::function<absl::Status()> may_go_on = absl::OkStatus;
  // If set, gives the shape of an input that declares no rank. That may be [kAnyRank].
  std::function<Dims(const std::string& input)> assume_shape;
  // Initializers that the graph lists as inputs too stay parameters, unless they are named here.
  // Those become the last inputs, and `take_default` gets their values.
  std::set<std::string> overridable;
  std::function<void(const std::string& input, const Tensor& value)> take_default;
};

}  // namespace opserve::model_import
