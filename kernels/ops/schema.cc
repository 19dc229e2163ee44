#include "kernels/ops/schema.h"

#include <algorithm>
#include <functional>
#include <optional>

namespace opserve {
namespace {

std::string WithArity(std::string_view text, Arity arity) {
  const std::string repeated = fmt::format("{}{}", text, IsVariadic(arity) ? "..." : "");
  return arity == Arity::kOne || arity == Arity::kOneOrMore ? repeated
                                                            : fmt::format("[{}]", repeated);
}

// Inputs and outputs go by position, so all before a variadic or a required one must be there.
template <typename Schema>
size_t RequiredCount(const std::vector<Schema>& all) {
  if (all.empty()) return 0;
  if (IsVariadic(all.back().arity)) return all.size() - (all.back().arity == Arity::kZeroOrMore);
  return all.rend() - std::ranges::find(all.rbegin(), all.rend(), Arity::kOne, &Schema::arity);
}

std::string NameAt(const OpSchema& schema, size_t index) {
  const InputSchema& input = schema.InputAt(index);
  return IsVariadic(input.arity) ? fmt::format("input {}", index) : std::string(input.name);
}

}  // namespace

size_t OpSchema::required_inputs() const { return RequiredCount(inputs); }

size_t OpSchema::required_outputs() const { return RequiredCount(outputs); }

absl::Status OpSchema::Check(std::span<const TensorType> types) const {
  const size_t most = !inputs.empty() && IsVariadic(inputs.back().arity) ? SIZE_MAX : inputs.size();
  if (types.size() < required_inputs() || types.size() > most) {
    return Error(Reason::kInvalidRequest, "the inputs are {}, but the number given is {}",
                 inputs.empty() ? "none" : fmt::to_string(fmt::join(inputs, ", ")), types.size());
  }
  std::optional<size_t> first;  // Of the data.
  for (size_t i = 0; i < types.size(); ++i) {
    if (IsLeftOut(i, types[i])) continue;
    const InputSchema& input = InputAt(i);
    const DType dtype = types[i].dtype;
    if (input.role == Role::kData && first) {
      if (dtype == types[*first].dtype) continue;
      return Error(Reason::kDtypeMismatch, "{} must have the dtype of {}, {}, got {}",
                   NameAt(*this, i), NameAt(*this, *first), types[*first].dtype, dtype);
    }
    if (input.role == Role::kData) first = i;
    const std::vector<DType>& allowed = input.role == Role::kData ? dtypes : input.dtypes;
    if (allowed.empty() && IsComplex(dtype) && std::ranges::none_of(dtypes, IsComplex)) {
      return Error(Reason::kDtypeMismatch, "the dtype of {} must be real, got {}", NameAt(*this, i),
                   dtype);
    }
    if (!allowed.empty() && std::ranges::find(allowed, dtype) == allowed.end()) {
      return Error(Reason::kDtypeMismatch, "the dtype of {} must be {}{}, got {}", NameAt(*this, i),
                   allowed.size() > 1 ? "one of " : "", fmt::join(allowed, ", "), dtype);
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

std::vector<DType> AnyDTypes() { return {kRealDTypes.begin(), kRealDTypes.end()}; }

std::vector<DType> IndexDTypes() { return {DType::kInt32, DType::kInt64}; }

std::vector<DType> WithComplex(std::vector<DType> dtypes) {
  dtypes.insert(dtypes.end(), {DType::kComplex64, DType::kComplex128});
  return dtypes;
}

std::vector<DType> DTypesCalled(std::string_view word) {
  if (word == "index") return IndexDTypes();
  if (word == "bool") return {DType::kBool};
  if (word == "float") return FloatDTypes();
  if (word == "number") return NumberDTypes();
  return word == "any" ? AnyDTypes() : std::vector<DType>();
}

std::string format_as(const InputSchema& input) {
  for (const std::string_view word : {"index", "bool", "float", "number", "any"}) {
    if (input.dtypes == DTypesCalled(word)) {
      return WithArity(fmt::format("{}: {}", input.name, word), input.arity);
    }
  }
  return WithArity(input.name, input.arity);
}

std::string format_as(const OutputSchema& output) { return WithArity(output.name, output.arity); }

std::string_view NameOf(Role role) {
  switch (role) {
    case Role::kData: return "data";
    case Role::kMixed: return "mixed";
    case Role::kExact: break;
  }
  return "exact";
}

std::string_view NameOf(Family family) {
  switch (family) {
    case Family::kElementwise: return "elementwise";
    case Family::kReduction: return "reduction";
    case Family::kSoftmax: return "softmax";
    case Family::kMatMul: return "matmul";
    case Family::kConvolution: return "convolution";
    case Family::kPooling: return "pooling";
    case Family::kOther: break;
  }
  return "other";
}

std::string_view NameOf(Domain::Edges edges) {
  switch (edges) {
    case Domain::Edges::kNone: return "none";
    case Domain::Edges::kNonFinite: return "non_finite";
    case Domain::Edges::kOutlier: return "outlier";
    case Domain::Edges::kAll: break;
  }
  return "all";
}

}  // namespace opserve
