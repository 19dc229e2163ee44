#include "server/models/repository/length_buckets.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "server/errors/errors.h"
#include "server/models/repository/ports.h"

namespace opserve::serving {
namespace {

using inference::ModelConfig;

constexpr std::string_view kAxisKey = "length_axis", kBucketsKey = "length_buckets";
constexpr std::string_view kFillPrefix = "pad_value:";

template <typename... Args>
absl::Status Invalid(std::string_view key, fmt::format_string<Args...> format, Args&&... args) {
  return About("parameter", key, Error(Reason::kInvalidFile, format, std::forward<Args>(args)...));
}

absl::StatusOr<std::string> Required(const ModelConfig& config, std::string_view key) {
  const auto found = config.parameters().find(key);
  if (found != config.parameters().end()) return found->second.string_value();
  return Invalid(key, "padding to length buckets needs it");
}

absl::StatusOr<Tensor> FillOf(const ModelConfig& config, const Port& port) {
  const std::string key = fmt::format("{}{}", kFillPrefix, port.name);
  ASSIGN_OR_RETURN(const std::string text, Required(config, key));
  double value = 0;
  if (bool truth = false; !absl::SimpleAtod(text, &value)) {
    if (!absl::SimpleAtob(text, &truth)) return Invalid(key, "it must be a number, got {:?}", text);
    value = truth;
  }
  return About("parameter", key, Tensor::FromValues({port.type.dtype, {}}, {&value, 1}));
}

}  // namespace

bool LengthBuckets::IsParameter(std::string_view key) {
  return key == kAxisKey || key == kBucketsKey || key.starts_with(kFillPrefix);
}

bool LengthBuckets::IsAskedFor(const ModelConfig& config) {
  return std::ranges::any_of(config.parameters(),
                             [](const auto& parameter) { return IsParameter(parameter.first); });
}

absl::StatusOr<LengthBuckets> LengthBuckets::Create(const ModelConfig& config,
                                                    const Signature& signature,
                                                    InferTypes infer_types) {
  LengthBuckets buckets;
  RETURN_IF_ERROR(buckets.ReadParameters(config, signature));
  const absl::Status status = buckets.FindOutputAxes(signature, infer_types, 1);
  if (status.ok() || buckets.FindOutputAxes(signature, infer_types, 64).ok()) return buckets;
  return About("parameter", kBucketsKey, status);
}

absl::Status LengthBuckets::ReadParameters(const ModelConfig& config, const Signature& signature) {
  ASSIGN_OR_RETURN(const std::string axis, Required(config, kAxisKey));
  if (!absl::SimpleAtoi(axis, &axis_) || axis_ < (signature.has_batch_axis ? 1 : 0)) {
    return Invalid(kAxisKey,
                   "it must be an axis, counted from 0 and after any batch axis, got {:?}", axis);
  }
  ASSIGN_OR_RETURN(const std::string buckets, Required(config, kBucketsKey));
  for (const std::string_view part : absl::StrSplit(buckets, ',')) {
    const int64_t previous = lengths_.empty() ? 1 : lengths_.back();
    if (!absl::SimpleAtoi(part, &lengths_.emplace_back()) || lengths_.back() <= previous) {
      return Invalid(kBucketsKey, "it must be rising lengths above 1, such as 16,32,64, got {:?}",
                     buckets);
    }
  }
  for (const Port& port : signature.inputs) {
    if (std::ssize(port.inner_shape) <= axis_ || port.inner_shape[axis_] != kDynamic) continue;
    ASSIGN_OR_RETURN(Tensor fill, FillOf(config, port));
    fills_.emplace(port.index, std::move(fill));
  }
  for (const auto& [key, value] : config.parameters()) {
    if (!key.starts_with(kFillPrefix)) continue;
    ASSIGN_OR_RETURN(const Port* port,
                     About("parameter", key, FindInput(signature, key.substr(kFillPrefix.size()))));
    if (!fills_.contains(port->index)) {
      return Invalid(key, "axis {} of {} is not dynamic", axis_, port->inner_shape);
    }
  }
  if (fills_.empty()) return Invalid(kAxisKey, "no input has a dynamic axis {}", axis_);
  return absl::OkStatus();
}

absl::Status LengthBuckets::FindOutputAxes(const Signature& signature, InferTypes infer_types,
                                           int64_t other_size) {
  output_axes_.clear();
  std::map<int64_t, Types> outputs;
  for (const int64_t length :
       std::set<int64_t>{1, lengths_.front(), lengths_.back() - 1, lengths_.back()}) {
    Types inputs(signature.inputs.size());
    for (const Port& port : signature.inputs) {
      TensorType& type = inputs[port.index] = {port.type.dtype, port.inner_shape};
      std::ranges::replace_if(type.shape, [](int64_t size) { return size < 0; }, other_size);
      if (signature.has_batch_axis && type.rank() > 0) type.shape[0] = 1;
      if (fills_.contains(port.index)) type.shape[axis_] = length;
      RETURN_IF_ERROR(ValidateType(type));
    }
    absl::StatusOr<Types> types = infer_types(inputs);
    if (types.ok()) {
      outputs[length] = *std::move(types);
    } else if (length >= lengths_.back() - 1 || length > 1) {
      return WithContext(types.status(), fmt::format("for inputs of {}", inputs));
    }
  }
  for (const Port& port : signature.outputs) {
    const TensorType& longest = outputs.rbegin()->second[port.index];
    Dims axes;
    for (int axis = 0; axis < longest.rank(); ++axis) {
      const TensorType& shorter = outputs[lengths_.back() - 1][port.index];
      if (axis < shorter.rank() && shorter.dim(axis) != longest.dim(axis)) axes.push_back(axis);
    }
    for (const auto& [length, types] : outputs) {
      TensorType expected = longest;
      for (const int64_t axis : axes) expected.shape[axis] = length;
      if (types[port.index] == expected) continue;
      return Error(Reason::kInvalidNetwork,
                   "output {:?} cannot be cut back: it is {} at the length {}, and {} at {}",
                   port.name, outputs.begin()->second[port.index], outputs.begin()->first, longest,
                   lengths_.back());
    }
    if (!axes.empty()) output_axes_[port.index] = std::move(axes);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<int64_t>> LengthBuckets::Pad(std::span<Tensor> inputs,
                                                          const Mover& mover) const {
  const auto length_of = [&](size_t input) { return inputs[input].shape()[axis_]; };
  const auto [length, longest] =
      std::ranges::minmax(std::views::keys(fills_) | std::views::transform(length_of));
  const auto bucket = std::ranges::lower_bound(lengths_, length);
  if (length != longest || length == 0 || bucket == lengths_.end() || *bucket == length) {
    return std::nullopt;
  }
  for (const auto& [input, fill] : fills_) {
    ASSIGN_OR_RETURN(inputs[input], mover.Pad(inputs[input], axis_, *bucket, fill));
  }
  return length;
}

absl::Status LengthBuckets::Cut(std::span<OutputPart> outputs, int64_t length,
                                const Mover& mover) const {
  const int64_t bucket = *std::ranges::lower_bound(lengths_, length);
  for (const auto& [index, axes] : output_axes_) {
    Dims shape = outputs[index].type.shape;
    for (const int64_t axis : axes) {
      if (axis >= std::ssize(shape) || std::exchange(shape[axis], length) != bucket) {
        return Error(Reason::kInvalidNetwork,
                     "an output of {} cannot be cut back from the length {}", outputs[index].type,
                     bucket);
      }
    }
    ASSIGN_OR_RETURN(const Tensor cut, mover.Cut(outputs[index], shape));
    outputs[index] = {cut.type(), cut};
  }
  return absl::OkStatus();
}

}  // namespace opserve::serving
