#include "server/models/repository/datatypes.h"

#include <absl/strings/strip.h>

#include <algorithm>

namespace opserve::serving {

inference::DataType ConfigTypeOf(DType dtype) {
  switch (dtype) {
    case DType::kBool: return inference::TYPE_BOOL;
    case DType::kInt8: return inference::TYPE_INT8;
    case DType::kInt16: return inference::TYPE_INT16;
    case DType::kInt32: return inference::TYPE_INT32;
    case DType::kInt64: return inference::TYPE_INT64;
    case DType::kUint8: return inference::TYPE_UINT8;
    case DType::kUint16: return inference::TYPE_UINT16;
    case DType::kUint32: return inference::TYPE_UINT32;
    case DType::kUint64: return inference::TYPE_UINT64;
    case DType::kFloat16: return inference::TYPE_FP16;
    case DType::kBFloat16: return inference::TYPE_BF16;
    case DType::kFloat32: return inference::TYPE_FP32;
    case DType::kFloat64: return inference::TYPE_FP64;
    case DType::kComplex64:
    case DType::kComplex128: break;
  }
  return inference::TYPE_INVALID;
}

std::string_view DatatypeName(DType dtype) {
  return absl::StripPrefix(inference::DataType_Name(ConfigTypeOf(dtype)), "TYPE_");
}

std::optional<DType> DTypeOfConfig(inference::DataType type) {
  const auto dtype = std::ranges::find(kRealDTypes, type, ConfigTypeOf);
  return dtype == kRealDTypes.end() ? std::nullopt : std::optional(*dtype);
}

}  // namespace opserve::serving
