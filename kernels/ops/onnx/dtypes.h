// ONNX's numbers for the dtypes: those of TensorProto::DataType.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/ops/attributes.h"

namespace opserve::ops::onnx {

inline constexpr std::pair<int, DType> kDTypeNumbers[] = {
    {1, DType::kFloat32},  {2, DType::kUint8},    {3, DType::kInt8},    {4, DType::kUint16},
    {5, DType::kInt16},    {6, DType::kInt32},    {7, DType::kInt64},   {9, DType::kBool},
    {10, DType::kFloat16}, {11, DType::kFloat64}, {12, DType::kUint32}, {13, DType::kUint64},
    {16, DType::kBFloat16}};
static_assert(std::size(kDTypeNumbers) == std::size(kRealDTypes));

inline int NumberOf(DType dtype) {
  return std::ranges::find(kDTypeNumbers, dtype, &std::pair<int, DType>::second)->first;
}

inline std::optional<DType> DTypeNumbered(int64_t number) {
  for (const auto& [known, dtype] : kDTypeNumbers) {
    if (number == known) return dtype;
  }
  return std::nullopt;
}

// For an attribute that is a dtype's name, or its number.
struct NumberedDType {
  AttrType Type() const { return OrAlso(AnyDType().Type(), "ONNX's number for it"); }
  std::optional<DType> Parse(const Attr& attr) const {
    const std::optional<int64_t> number = Integer().Parse(attr);
    return number ? DTypeNumbered(*number) : AnyDType().Parse(attr);
  }
};

}  // namespace opserve::ops::onnx
