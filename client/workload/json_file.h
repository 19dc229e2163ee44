// Files of proto3 JSON. Errors are kInvalidFile, and leave the path to the caller.
#pragma once

#include <google/protobuf/message.h>

#include <string_view>

#include "kernels/core/status.h"

namespace opserve::client::workload {

// Allows a byte-order mark, and refuses unknown and repeated fields. An error gives its line.
absl::Status ParseJson(std::string_view json, google::protobuf::Message& message);

}  // namespace opserve::client::workload
