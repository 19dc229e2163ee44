#include "kernels/plugin/call.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <exception>

namespace opserve::plugin {
namespace {

static_assert(OPSERVE_MAX_RANK == kMaxRank);

DLDataType ToC(DType dtype) {
  const DLDataTypeCode code = dtype == DType::kBool       ? kDLBool
                              : dtype == DType::kBFloat16 ? kDLBfloat
                              : IsFloat(dtype)            ? kDLFloat
                              : IsSignedInteger(dtype)    ? kDLInt
                                                          : kDLUInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * ByteSize(dtype)), 1};
}

// DLPack has no const.
DLTensor ToC(const Layout& layout, DLDevice device, const std::byte* data) {
  return {.data = const_cast<std::byte*>(data),
          .device = device,
          .ndim = layout.rank(),
          .dtype = ToC(layout.dtype),
          .shape = const_cast<int64_t*>(layout.shape.data()),
          .strides = const_cast<int64_t*>(layout.strides.data())};
}

void AppendNumbers(const Attr& attr, std::vector<double>& numbers) {
  std::visit(
      Overloaded{[&](bool flag) { numbers.push_back(flag); },
                 [&](double number) { numbers.push_back(number); }, [](const std::string&) {},
                 [&](const Attr::List& items) {
                   for (const Attr& item : items) AppendNumbers(item, numbers);
                 }},
      attr.value);
}

}  // namespace

Call::Call(Attrs attrs, std::span<const TensorType> inputs, std::span<const TensorType> outputs)
    : attrs_(std::move(attrs)), numbers_(attrs_.size()) {
  for (const TensorType& input : inputs) inputs_.push_back(Layout::RowMajor(input));
  for (const TensorType& output : outputs) outputs_.push_back(Layout::RowMajor(output));
  for (const auto& [name, attr] : attrs_) {
    std::vector<double>& numbers = numbers_[c_attrs_.size()];
    AppendNumbers(attr, numbers);
    const auto* text = std::get_if<std::string>(&attr.value);
    c_attrs_.push_back({name.c_str(), numbers.data(), static_cast<int32_t>(numbers.size()),
                        text != nullptr ? text->c_str() : nullptr});
  }
}

Complaint Call::PassTo(const CrashSite& site, const Place& place,
                       absl::FunctionRef<const char*(const OpserveCall*)> function) const {
  const KernelArgs* args = place.args;
  absl::InlinedVector<DLTensor, 4> inputs;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs.push_back(ToC(inputs_[i], place.device, args != nullptr ? args->inputs[i] : nullptr));
  }
  absl::InlinedVector<DLTensor, 4> outputs;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    outputs.push_back(
        ToC(outputs_[i], place.device, args != nullptr ? OutputOf(*args, i) : nullptr));
  }
  const OpserveCall call{.inputs = inputs.data(),
                         .input_count = static_cast<int32_t>(inputs.size()),
                         .output = outputs.empty() ? DLTensor{.device = {kDLCPU}} : outputs[0],
                         .attrs = c_attrs_.data(),
                         .attr_count = static_cast<int32_t>(c_attrs_.size()),
                         .scratch = args != nullptr ? args->scratch : nullptr,
                         .stream = place.stream,
                         .outputs = outputs.data(),
                         .output_count = static_cast<int32_t>(outputs.size())};
  const CrashSite::Scope scope(site);
  try {
    const char* message = function(&call);
    return message != nullptr ? Complaint(message) : std::nullopt;
  } catch (const std::exception& error) {
    return fmt::format("it threw an exception: {}", error.what());
  } catch (...) {
    return "it threw an exception";
  }
}

std::string Call::Signature() const {
  std::string text = fmt::to_string(fmt::join(inputs_, ""));
  for (const auto& [name, attr] : attrs_) text += fmt::format(" {}={}", name, format_as(attr));
  return text;
}

OpserveType ToC(const TensorType& type) {
  OpserveType result{ToC(type.dtype), type.rank()};
  std::ranges::copy(type.shape, result.shape);
  return result;
}

absl::StatusOr<TensorType> FromC(const OpserveType& type) {
  const auto* dtype = std::ranges::find_if(kRealDTypes, [&](DType candidate) {
    const DLDataType c = ToC(candidate);
    return c.code == type.dtype.code && c.bits == type.dtype.bits && c.lanes == type.dtype.lanes;
  });
  if (dtype == kRealDTypes.end()) {
    return Error(Reason::kInternal, "no dtype has the code {}, {} bits and {} lanes",
                 type.dtype.code, type.dtype.bits, type.dtype.lanes);
  }
  if (type.ndim < 0 || type.ndim > kMaxRank) {
    return Error(Reason::kInternal, "ndim must be from 0 to {}, got {}", kMaxRank, type.ndim);
  }
  TensorType result{*dtype, {type.shape, type.shape + type.ndim}};
  RETURN_IF_ERROR(ValidateType(result));
  return result;
}

}  // namespace opserve::plugin
