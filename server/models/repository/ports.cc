#include "server/models/repository/ports.h"

#include <algorithm>

#include "kernels/core/any_rank.h"

namespace opserve::serving {
namespace {

absl::StatusOr<const Port*> FindPort(std::string_view role, const std::vector<Port>& ports,
                                     const PlacesByName& places, const std::string& name) {
  if (const auto place = places.find(name); place != places.end()) return &ports[place->second];
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::name);
  return Error(Reason::kInvalidRequest, "the model has no {0} {1:?}; its {0}s are {2}", role, name,
               names);
}

// Triton would take the first row's for all of them.
absl::StatusOr<Tensor> SoleValue(const Tensor& resident, Device& host) {
  ASSIGN_OR_RETURN(const Tensor rows, resident.To(host));
  const std::span<const std::byte> bytes(rows.data(), rows.type().byte_size());
  const size_t width = ByteSize(rows.dtype());
  if (!std::ranges::equal(bytes.subspan(width), bytes.first(bytes.size() - width))) {
    return Error(Reason::kInvalidRequest,
                 "the model takes it as a scalar, so all its rows must have the same value");
  }
  ASSIGN_OR_RETURN(Tensor scalar, Tensor::Allocate({rows.dtype(), {}}, host));
  std::ranges::copy(bytes.first(width), scalar.data());
  return scalar;
}

}  // namespace

absl::StatusOr<const Port*> FindInput(const Signature& signature, const std::string& name) {
  return FindPort("input", signature.inputs, signature.input_places, name);
}

absl::StatusOr<const Port*> FindOutput(const Signature& signature, const std::string& name) {
  return FindPort("output", signature.outputs, signature.output_places, name);
}

absl::StatusOr<Dims> OuterShape(const Port& port, const TensorType& computed) {
  if (computed.dtype == port.type.dtype) {
    if (computed.rank() == 0 && HasOnlyOnes(port.type.shape)) return port.type.shape;
    if (port.inner_shape == port.type.shape) return computed.shape;
    if (MayEqual(computed.shape, port.inner_shape)) {
      return Reshape(computed.shape, port.inner_shape, port.type.shape);
    }
  }
  return Error(Reason::kInvalidNetwork, "the model gave {}, but its configuration says {}",
               computed, TensorType{port.type.dtype, port.inner_shape});
}

// As the network sees it, but a repeated scalar still has its rows.
absl::StatusOr<TensorType> InputCollector::InnerType(const Port& port, Dims shape) {
  TensorType type{port.type.dtype, std::move(shape)};
  RETURN_IF_ERROR(ValidateType(type));
  if (signature_.has_batch_axis && HasAnyRank(port.type.shape) && type.rank() == 0) {
    return Error(Reason::kShapeMismatch, "it needs a batch axis, got a scalar");
  }
  if (Admits(port.type.shape, type.shape)) {
    if (!port.is_repeated_scalar) {
      type.shape = Reshape(type.shape, port.type.shape, port.inner_shape);
    }
  } else if (port.is_wrapped_scalar && !port.is_repeated_scalar &&
             MayEqual(type.shape, port.inner_shape)) {
    saw_bare_scalar_ = true;
  } else {
    return Error(Reason::kShapeMismatch, "its shape must be {}, got {}", port.type.shape,
                 type.shape);
  }
  if (signature_.max_rows) RETURN_IF_ERROR(CheckRows(type.dim(0), *signature_.max_rows));
  return type;
}

absl::Status InputCollector::Add(const Port& port, Tensor tensor) {
  if (port.is_repeated_scalar) {
    ASSIGN_OR_RETURN(tensor, SoleValue(tensor, host_));
  }
  given_[port.index] = std::move(tensor);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> InputCollector::CompleteInputs(
    const Signature& signature, std::vector<std::optional<Tensor>> given) {
  const bool overrides = std::ranges::any_of(
      signature.inputs, [&](const Port& port) { return port.default_value && given[port.index]; });
  for (const Port& port : signature.inputs) {
    if (given[port.index]) continue;
    if (!port.default_value)
      return Error(Reason::kInvalidRequest, "input {:?} is missing", port.name);
    if (overrides) given[port.index] = port.default_value;
  }
  std::vector<Tensor> tensors;
  for (std::optional<Tensor>& tensor : given) {
    if (tensor) tensors.push_back(*std::move(tensor));
  }
  return tensors;
}

absl::Status InputCollector::CheckRows(int64_t rows, int64_t max_rows) {
  if (rows < 1 || rows > max_rows) {
    return Error(Reason::kShapeMismatch,
                 "its batch size must be from 1 to max_batch_size, {}, got {}", max_rows, rows);
  }
  if (rows_.value_or(rows) != rows) {
    return Error(Reason::kShapeMismatch, "its batch size is {}, but another input's is {}", rows,
                 *rows_);
  }
  rows_ = rows;
  return absl::OkStatus();
}

}  // namespace opserve::serving
