// What an op takes and gives.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "kernels/core/shape.h"

namespace opserve {

struct OpSignature {
  std::string_view name;
  // "[bias]" is optional, and "x..." is one or more. An input is data, of one of `dtypes`, unless
  // it says otherwise, as in "[axes: index]": `index` (int32 or int64), `bool`, `float`, `number`
  // or `any`.
  std::vector<std::string_view> inputs;
  std::vector<DType> dtypes;
  std::string_view doc;
  // Unless this is set, all data must have one dtype. If it is, only the first is checked.
  bool mixes_dtypes = false;
  // Written like the inputs. Given only for ONNX's ops with several.
  std::vector<std::string_view> outputs;

  bool is_onnx() const { return name.starts_with("onnx."); }
  bool IsData(size_t index) const;
  // For ONNX's ops, an empty vector stands for an optional input that is left out.
  bool IsLeftOut(size_t index, const TensorType& type) const;

  // Checks the number of inputs and their dtypes.
  absl::Status Check(std::span<const TensorType> types) const;
};

// How many of these inputs or outputs must be there.
size_t RequiredCount(std::span<const std::string_view> entries);

std::vector<DType> FloatDTypes();
std::vector<DType> NumberDTypes();
std::vector<DType> AnyDTypes();

}  // namespace opserve
