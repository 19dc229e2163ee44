#include "server/serving/signature.h"

#include <algorithm>

#include "server/serving/datatypes.h"
#include "server/serving/errors.h"

namespace opserve::serving {
namespace {

using inference::ModelConfig;

// Triton's, for a model that can batch and does not say how far.
constexpr int kDefaultMaxBatchSize = 4;

template <typename... Args>
absl::Status Mismatch(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Reason::kInvalidNetwork, format, std::forward<Args>(args)...);
}

// Whether every tensor starts with a dynamic axis that the configuration does not list.
bool SeemsToBatch(std::span<const NetworkTensor> tensors, const auto& declarations) {
  return std::ranges::all_of(tensors, [&](const NetworkTensor& tensor) {
    if (!tensor.type || tensor.type->rank() == 0 || tensor.type->dim(0) != kDynamic) return false;
    return std::ranges::none_of(declarations, [&](const auto& declared) {
      const int rank =
          declared.has_reshape() ? declared.reshape().shape_size() : declared.dims_size();
      return declared.name() == tensor.name && rank == tensor.type->rank();
    });
  });
}

class Completion {
 public:
  Completion(const ModelConfig& config, bool wraps_scalars)
      : max_batch_size_(config.max_batch_size()), wraps_scalars_(wraps_scalars) {}

  // `declarations` are the configuration's inputs or outputs.
  absl::StatusOr<std::vector<Port>> Ports(std::string_view role,
                                          std::span<const NetworkTensor> tensors,
                                          auto& declarations) const {
    std::vector<Port> ports;
    for (auto& declared : declarations) {
      const auto tensor = std::ranges::find(tensors, declared.name(), &NetworkTensor::name);
      if (tensor == tensors.end()) {
        std::vector<std::string> names(tensors.size());
        std::ranges::transform(tensors, names.begin(), &NetworkTensor::name);
        return Mismatch("the model has no {} {:?}; it has {}", role, declared.name(), names);
      }
      if (std::ranges::count(ports, declared.name(), &Port::name) > 0) {
        return Mismatch("{} {:?} is listed twice", role, declared.name());
      }
      ASSIGN_OR_RETURN(Port port, About(role, declared.name(), PortOf(declared, tensor->type)));
      port.index = tensor - tensors.begin();
      ports.push_back(std::move(port));
    }
    return ports;
  }

 private:
  Dims WithBatchAxis(const google::protobuf::RepeatedField<int64_t>& dims) const {
    Dims shape(max_batch_size_ > 0 ? 1 : 0, kDynamic);
    shape.insert(shape.end(), dims.begin(), dims.end());
    return shape;
  }

  absl::StatusOr<Port> PortOf(auto& declared, const std::optional<TensorType>& known) const {
    Port port{.name = declared.name()};
    if (known && declared.data_type() == inference::TYPE_INVALID) {
      declared.set_data_type(ConfigTypeOf(known->dtype));
    }
    const auto dtype = std::ranges::find(kAllDTypes, declared.data_type(), ConfigTypeOf);
    if (dtype == kAllDTypes.end()) return Mismatch("it needs a data_type and dims");
    if (known && declared.dims().empty() && !declared.has_reshape()) {
      const int skipped = max_batch_size_ > 0 && known->rank() > 0 ? 1 : 0;
      declared.mutable_dims()->Assign(known->shape.begin() + skipped, known->shape.end());
      port.is_wrapped_scalar = wraps_scalars_ && declared.dims().empty();
      if (port.is_wrapped_scalar) {
        declared.add_dims(1);
        declared.mutable_reshape();
      }
    }
    port.type = {*dtype, WithBatchAxis(declared.dims())};
    port.inner_shape =
        WithBatchAxis(declared.has_reshape() ? declared.reshape().shape() : declared.dims());
    RETURN_IF_ERROR(CheckReshape(port));
    if (known) RETURN_IF_ERROR(CheckAgainst(*known, {*dtype, port.inner_shape}));
    return port;
  }

  static absl::Status CheckReshape(const Port& port) {
    RETURN_IF_ERROR(ValidateType(port.type, Sizes::kMayBeDynamic));
    RETURN_IF_ERROR(ValidateType({port.type.dtype, port.inner_shape}, Sizes::kMayBeDynamic));
    const auto measure = [](Dims shape) {
      const size_t dynamic_count = std::erase(shape, kDynamic);
      return std::pair(dynamic_count, Product(shape));
    };
    if (measure(port.type.shape) == measure(port.inner_shape)) return absl::OkStatus();
    return Mismatch("{} cannot be reshaped to {}", port.type.shape, port.inner_shape);
  }

  absl::Status CheckAgainst(const TensorType& known, const TensorType& declared) const {
    if (known.dtype != declared.dtype || !MayEqual(known.shape, declared.shape)) {
      return Mismatch("the configuration makes it {}{}, but the model has {}", declared,
                      max_batch_size_ > 0 ? ", with the batch axis" : "", known);
    }
    if (max_batch_size_ > 0 && known.dim(0) != kDynamic &&
        (known.dim(0) != 1 || max_batch_size_ != 1)) {
      return Mismatch("max_batch_size is {}, but the first size of the model's {} is fixed",
                      max_batch_size_, known);
    }
    return absl::OkStatus();
  }

  int max_batch_size_;
  bool wraps_scalars_;
};

void DeclareMissing(std::span<const NetworkTensor> tensors, auto& declarations) {
  for (const NetworkTensor& tensor : tensors) {
    const auto is_it = [&](const auto& declared) { return declared.name() == tensor.name; };
    if (std::ranges::none_of(declarations, is_it)) declarations.Add()->set_name(tensor.name);
  }
}

}  // namespace

absl::StatusOr<Signature> CompleteConfig(ModelConfig& config, std::span<const NamedType> inputs,
                                         std::span<const NetworkTensor> outputs,
                                         bool wraps_scalars) {
  std::vector<NetworkTensor> typed_inputs;
  for (const auto& [name, type] : inputs) typed_inputs.push_back({name, type});

  Signature signature;
  if (config.max_batch_size() > 0) {
    signature.max_rows = config.max_batch_size();
  } else if (!inputs.empty() && SeemsToBatch(typed_inputs, config.input()) &&
             SeemsToBatch(outputs, config.output())) {
    int32_t size = kDefaultMaxBatchSize;
    for (const int32_t preferred : config.mutable_dynamic_batching()->preferred_batch_size()) {
      size = std::max(size, preferred);
    }
    config.set_max_batch_size(size);
  }
  signature.has_batch_axis = config.max_batch_size() > 0;

  DeclareMissing(typed_inputs, *config.mutable_input());
  if (config.output().empty()) DeclareMissing(outputs, *config.mutable_output());
  const Completion completion(config, wraps_scalars);
  ASSIGN_OR_RETURN(signature.inputs,
                   completion.Ports("input", typed_inputs, *config.mutable_input()));
  ASSIGN_OR_RETURN(signature.outputs,
                   completion.Ports("output", outputs, *config.mutable_output()));
  return signature;
}

Dims Reshape(const Dims& shape, const Dims& from, Dims to) {
  auto open = to.begin();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != kDynamic) continue;
    open = std::find(open, to.end(), kDynamic);
    *open++ = shape[axis];
  }
  return to;
}

}  // namespace opserve::serving
