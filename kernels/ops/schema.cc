#include "kernels/ops/schema.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <functional>
#include <optional>

namespace opserve {
namespace {

struct Input {
  std::string name;
  std::string_view kind;  // Empty for data.
  bool is_optional;
};

Input InputAt(const OpSignature& signature, size_t index) {
  std::string_view text = signature.inputs[std::min(index, signature.inputs.size() - 1)];
  if (text.ends_with("...")) return {fmt::format("input {}", index), "", false};
  const bool is_optional = text.starts_with('[');
  if (is_optional) text = text.substr(1, text.size() - 2);
  const std::pair<std::string, std::string_view> parts = absl::StrSplit(text, ": ");
  return {parts.first, parts.second, is_optional};
}

std::vector<DType> DTypesOfKind(std::string_view kind) {
  if (kind == "index") return {DType::kInt32, DType::kInt64};
  if (kind == "bool") return {DType::kBool};
  return kind == "float" ? FloatDTypes() : kind == "number" ? NumberDTypes() : AnyDTypes();
}

absl::Status CheckDType(const Input& input, DType dtype, const std::vector<DType>& allowed) {
  if (std::ranges::count(allowed, dtype) > 0) return absl::OkStatus();
  return Error(Reason::kDtypeMismatch, "the dtype of {} must be {}{}, got {}", input.name,
               allowed.size() > 1 ? "one of " : "", fmt::join(allowed, ", "), dtype);
}

}  // namespace

size_t RequiredCount(std::span<const std::string_view> entries) {
  return std::ranges::count_if(entries, [](std::string_view entry) { return entry[0] != '['; });
}

bool OpSignature::IsData(size_t index) const { return InputAt(*this, index).kind.empty(); }

bool OpSignature::IsLeftOut(size_t index, const TensorType& type) const {
  return is_onnx() && InputAt(*this, index).is_optional && type.shape == Dims{0};
}

absl::Status OpSignature::Check(std::span<const TensorType> types) const {
  const size_t most = !inputs.empty() && inputs.back().ends_with("...") ? SIZE_MAX : inputs.size();
  if (types.size() < RequiredCount(inputs) || types.size() > most) {
    return Error(Reason::kInvalidRequest, "the inputs are {}, but the number given is {}",
                 inputs.empty() ? "none" : fmt::to_string(fmt::join(inputs, ", ")), types.size());
  }
  std::optional<size_t> first;  // Of the data.
  for (size_t i = 0; i < types.size(); ++i) {
    if (IsLeftOut(i, types[i])) continue;
    const Input input = InputAt(*this, i);
    if (!input.kind.empty()) {
      RETURN_IF_ERROR(CheckDType(input, types[i].dtype, DTypesOfKind(input.kind)));
    } else if (!first) {
      first = i;
      RETURN_IF_ERROR(CheckDType(input, types[i].dtype, dtypes));
    } else if (!mixes_dtypes && types[i].dtype != types[*first].dtype) {
      return Error(Reason::kDtypeMismatch, "{} must have the dtype of {}, {}, got {}", input.name,
                   InputAt(*this, *first).name, types[*first].dtype, types[i].dtype);
    }
  }
  return absl::OkStatus();
}

std::vector<DType> FloatDTypes() {
  std::vector<DType> dtypes = AnyDTypes();
  std::erase_if(dtypes, std::not_fn(IsFloat));
  return dtypes;
}

std::vector<DType> NumberDTypes() {
  std::vector<DType> dtypes = AnyDTypes();
  std::erase(dtypes, DType::kBool);
  return dtypes;
}

std::vector<DType> AnyDTypes() { return {kAllDTypes.begin(), kAllDTypes.end()}; }

}  // namespace opserve
