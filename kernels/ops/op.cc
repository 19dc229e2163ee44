#include "kernels/ops/op.h"

#include <algorithm>

namespace opserve {

absl::Status OpSignature::Check(std::span<const TensorType> types) const {
  const size_t fewest = inputs.size() - inputs.back().starts_with('[');
  const size_t most = inputs.back().ends_with("...") ? SIZE_MAX : inputs.size();
  if (types.size() < fewest || types.size() > most) {
    return Error(Reason::kInvalidRequest, "the inputs are {}, but the number given is {}",
                 fmt::join(inputs, ", "), types.size());
  }
  const auto name_of = [&](size_t index) {
    if (most == SIZE_MAX) return fmt::format("input {}", index);
    const std::string_view input = inputs[index];
    return std::string(index < fewest ? input : input.substr(1, input.size() - 2));
  };
  if (std::ranges::count(dtypes, types[0].dtype) == 0) {
    return Error(Reason::kDtypeMismatch, "the dtype of {} must be one of {}, got {}", name_of(0),
                 fmt::join(dtypes, ", "), types[0].dtype);
  }
  for (size_t i = 1; i < types.size() && !mixes_dtypes; ++i) {
    if (types[i].dtype != types[0].dtype) {
      return Error(Reason::kDtypeMismatch, "{} must have the dtype of {}, {}, got {}", name_of(i),
                   name_of(0), types[0].dtype, types[i].dtype);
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
