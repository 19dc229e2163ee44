#include "server/models/repository/signature.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "kernels/core/any_rank.h"
#include "server/errors/errors.h"
#include "server/models/repository/datatypes.h"

namespace opserve::serving {
namespace {

using inference::ModelConfig;

template <typename... Args>
absl::Status Mismatch(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Reason::kInvalidNetwork, format, std::forward<Args>(args)...);
}

// As the network sees them, without the batch axis.
const auto& InnerDims(const auto& declared) {
  return declared.has_reshape() ? declared.reshape().shape() : declared.dims();
}

// Whether every tensor starts with a dynamic axis that the configuration does not list.
bool SeemsToBatch(std::span<const NetworkTensor> tensors, const auto& declarations) {
  absl::flat_hash_map<std::string_view, int> ranks;
  for (const auto& declared : declarations) ranks[declared.name()] = InnerDims(declared).size();
  return std::ranges::all_of(tensors, [&](const NetworkTensor& tensor) {
    if (!tensor.type || tensor.type->rank() == 0 || tensor.type->dim(0) != kDynamic) return false;
    const auto declared = ranks.find(tensor.name);
    return declared == ranks.end() || declared->second != tensor.type->rank();
  });
}

class Completion {
 public:
  Completion(const ModelConfig& config, bool wraps_scalars)
      : max_batch_size_(config.max_batch_size()), wraps_scalars_(wraps_scalars) {}

  // `declarations` are the configuration's inputs or outputs.
  // `places` gets the position of each port in the result.
  absl::StatusOr<std::vector<Port>> Ports(std::string_view role,
                                          std::span<const NetworkTensor> tensors,
                                          auto& declarations, PlacesByName& places) const {
    absl::flat_hash_map<std::string_view, size_t> indices;
    for (size_t i = 0; i < tensors.size(); ++i) indices.emplace(tensors[i].name, i);
    std::vector<Port> ports;
    for (auto& declared : declarations) {
      const auto index = indices.find(declared.name());
      if (index == indices.end()) {
        std::vector<std::string> names(tensors.size());
        std::ranges::transform(tensors, names.begin(), &NetworkTensor::name);
        return Mismatch("the model has no {} {:?}; it has {}", role, declared.name(), names);
      }
      if (!places.emplace(declared.name(), ports.size()).second) {
        return Mismatch("{} {:?} is listed twice", role, declared.name());
      }
      ASSIGN_OR_RETURN(Port port,
                       About(role, declared.name(), PortOf(declared, tensors[index->second])));
      port.index = index->second;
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

  absl::StatusOr<Port> PortOf(auto& declared, const NetworkTensor& tensor) const {
    const std::optional<TensorType>& known = tensor.type;
    Port port{.name = declared.name(), .default_value = tensor.default_value};
    if (known && IsComplex(known->dtype)) {
      return Mismatch("it is {}, and the protocol has no complex numbers", known->dtype);
    }
    if (known && declared.data_type() == inference::TYPE_INVALID) {
      declared.set_data_type(ConfigTypeOf(known->dtype));
    }
    const std::optional<DType> dtype = DTypeOfConfig(declared.data_type());
    if (!dtype) return Mismatch("it needs a data_type and dims");
    const bool has_dims = !declared.dims().empty();
    const bool has_rank = known && !HasAnyRank(known->shape);
    if (known && !has_rank && !has_dims && !declared.has_reshape()) declared.add_dims(kAnyRank);
    const bool takes_any_rank = HasAnyRank(declared.dims()) && !declared.has_reshape();
    if (known && known->dtype != *dtype && (takes_any_rank || !has_rank)) {
      return Mismatch("the configuration makes it {}, but the model has {}", *dtype, known->dtype);
    }
    if (takes_any_rank) {
      port.inner_shape = {kAnyRank};
      port.type = {*dtype, port.inner_shape};
      return port;
    }
    if (has_rank && !has_dims && !declared.has_reshape()) {
      const int skipped = max_batch_size_ > 0 && known->rank() > 0 ? 1 : 0;
      declared.mutable_dims()->Assign(known->shape.begin() + skipped, known->shape.end());
      port.is_wrapped_scalar = wraps_scalars_ && declared.dims().empty();
      if (port.is_wrapped_scalar) declared.add_dims(1);
      if (port.is_wrapped_scalar && max_batch_size_ > 0) declared.mutable_reshape();
    }
    port.type = {*dtype, WithBatchAxis(declared.dims())};
    port.inner_shape = WithBatchAxis(InnerDims(declared));
    RETURN_IF_ERROR(CheckReshape(port));
    if (!has_rank) return port;
    const Dims sizes(InnerDims(declared).begin(), InnerDims(declared).end());
    constexpr bool kIsInput = std::is_same_v<decltype(declared), inference::ModelInput&>;
    const bool is_scalar = known->dtype == *dtype && known->rank() == 0 && HasOnlyOnes(sizes);
    if (is_scalar && (kIsInput || max_batch_size_ == 0)) {
      port.inner_shape.clear();
      port.is_repeated_scalar = max_batch_size_ > 0;
      return port;
    }
    if (is_scalar && has_dims && !tensor.is_guessed) {
      // Triton returns it in its `dims`, and adds a batch axis only when it undoes a reshape.
      port.type.shape.erase(port.type.shape.begin());
      if (declared.has_reshape()) port.type.shape.insert(port.type.shape.begin(), 1);
      port.inner_shape.clear();
      return port;
    }
    // Triton makes an output of no declared rank say [1], and returns it in whatever shape it has.
    const bool is_open = tensor.is_guessed && !sizes.empty() && HasOnlyOnes(sizes);
    if (is_open && known->dtype == *dtype) return port;
    RETURN_IF_ERROR(CheckAgainst(*known, {*dtype, port.inner_shape}));
    return port;
  }

  static absl::Status CheckReshape(const Port& port) {
    RETURN_IF_ERROR(ValidateType(port.type, Sizes::kMayBeDynamic));
    RETURN_IF_ERROR(ValidateType({port.type.dtype, port.inner_shape}, Sizes::kMayBeDynamic));
    const auto measure = [](Dims shape) {
      const size_t dynamic_count = Erase(shape, kDynamic);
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
  absl::flat_hash_set<std::string> names;
  for (const auto& declared : declarations) names.insert(declared.name());
  for (const NetworkTensor& tensor : tensors) {
    if (!tensor.is_state && names.insert(tensor.name).second) {
      declarations.Add()->set_name(tensor.name);
    }
  }
}

// Triton completes only a configuration that lacks its inputs or its outputs, and then turns
// dynamic batching on, whoever chose the size.
void CompleteBatching(ModelConfig& config, bool seems_to_batch, int default_max_batch_size) {
  if (config.has_sequence_batching() || config.has_ensemble_scheduling()) return;
  const bool guesses = config.max_batch_size() == 0 && seems_to_batch && default_max_batch_size > 0;
  if (guesses) {
    int32_t size = default_max_batch_size;
    for (const int32_t preferred : config.dynamic_batching().preferred_batch_size()) {
      size = std::max(size, preferred);
    }
    config.set_max_batch_size(size);
  }
  if (config.max_batch_size() > 1 &&
      (guesses || config.input().empty() || config.output().empty())) {
    config.mutable_dynamic_batching();
  }
}

}  // namespace

absl::StatusOr<Signature> CompleteConfig(ModelConfig& config, std::span<const NetworkTensor> inputs,
                                         std::span<const NetworkTensor> outputs,
                                         int default_max_batch_size, bool wraps_scalars) {
  const auto optional = std::ranges::find_if(
      inputs, [](const NetworkTensor& input) { return input.default_value.has_value(); });
  Signature signature;
  if (config.max_batch_size() > 0) {
    if (optional != inputs.end()) {
      return Mismatch("input {:?} is an optional initializer, which needs a max_batch_size of 0",
                      optional->name);
    }
    signature.max_rows = config.max_batch_size();
  }
  CompleteBatching(config,
                   !inputs.empty() && optional == inputs.end() &&
                       SeemsToBatch(inputs, config.input()) &&
                       SeemsToBatch(outputs, config.output()),
                   default_max_batch_size);
  signature.has_batch_axis = config.max_batch_size() > 0;

  DeclareMissing(inputs, *config.mutable_input());
  if (config.output().empty()) DeclareMissing(outputs, *config.mutable_output());
  const Completion completion(config, wraps_scalars);
  ASSIGN_OR_RETURN(signature.inputs, completion.Ports("input", inputs, *config.mutable_input(),
                                                      signature.input_places));
  ASSIGN_OR_RETURN(signature.outputs, completion.Ports("output", outputs, *config.mutable_output(),
                                                       signature.output_places));
  return signature;
}

std::function<Dims(const std::string& input)> AssumedShapes(const ModelConfig& config) {
  absl::flat_hash_map<std::string_view, const inference::ModelInput*> inputs;
  for (const inference::ModelInput& input : config.input()) inputs.emplace(input.name(), &input);
  return [&config, inputs = std::move(inputs)](const std::string& input) {
    const auto declared = inputs.find(input);
    if (declared == inputs.end()) return Dims{kAnyRank};
    if (declared->second->allow_ragged_batch()) return Dims{kDynamic};
    const auto& dims = InnerDims(*declared->second);
    if (declared->second->dims().empty() || HasAnyRank(dims)) return Dims{kAnyRank};
    Dims shape(config.max_batch_size() > 0 ? 1 : 0, kDynamic);
    shape.insert(shape.end(), dims.begin(), dims.end());
    return HasOnlyOnes(shape) ? Dims() : shape;
  };
}

bool HasOnlyOnes(const Dims& shape) { return std::ranges::count(shape, 1) == std::ssize(shape); }

Dims Reshape(const Dims& shape, const Dims& from, Dims to) {
  if (HasAnyRank(to)) return shape;
  auto open = to.begin();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != kDynamic) continue;
    open = std::find(open, to.end(), kDynamic);
    *open++ = shape[axis];
  }
  return to;
}

}  // namespace opserve::serving
