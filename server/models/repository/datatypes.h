// The protocol's two spellings of a dtype: "FP32" in requests, and TYPE_FP32 in a configuration.
#pragma once

#include <optional>
#include <string_view>

#include "kernels/core/dtype.h"
#include "proto/inference/model_config.pb.h"

namespace opserve::serving {

std::string_view DatatypeName(DType dtype);
inference::DataType ConfigTypeOf(DType dtype);
std::optional<DType> DTypeOfConfig(inference::DataType type);

}  // namespace opserve::serving
