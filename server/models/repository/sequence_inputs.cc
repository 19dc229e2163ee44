#include "server/models/repository/sequence_inputs.h"

#include <algorithm>

#include "kernels/core/any_rank.h"
#include "kernels/core/init.h"
#include "proto/wire/convert.h"
#include "server/errors/errors.h"
#include "server/models/repository/datatypes.h"

namespace opserve::serving {
namespace {

using inference::ModelConfig;
using Batching = inference::ModelSequenceBatching;

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Reason::kInvalidNetwork, format, std::forward<Args>(args)...);
}

absl::StatusOr<Tensor> IdOf(const SequenceTag& tag, const TensorType& type, Device& host) {
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, host));
  const auto* id = std::get_if<uint64_t>(&tag.id);
  const bool fits = id != nullptr && VisitDType(type.dtype, [&]<typename T>(std::type_identity<T>) {
                      if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
                        tensor.elements<T>()[0] = static_cast<T>(*id);
                        return std::in_range<T>(*id);
                      }
                      return false;
                    });
  if (fits) return tensor;
  return Error(Reason::kInvalidRequest, "the model takes a sequence's id as {}, got {}", type.dtype,
               tag.DescribeId());
}

}  // namespace

class SequenceInputs::Reader {
 public:
  Reader(const ModelConfig& config, const Network& network, const ModelFiles& files, Device& host)
      : has_batch_axis_(config.max_batch_size() > 0),
        network_(network),
        files_(files),
        host_(host) {}

  absl::StatusOr<Control> Read(const Batching::ControlInput& declared) const {
    if (declared.control_size() != 1) return Invalid("it needs exactly one control");
    const Batching::Control& control = declared.control(0);
    Control result{control.kind(), InputType(declared.name())};
    Dims& shape = result.type.shape;
    if (HasAnyRank(shape)) shape = Dims(has_batch_axis_ ? 2 : 1, 1);
    std::ranges::replace(shape, kDynamic, 1);

    std::optional<DType> dtype;
    std::vector<double> values;
    const auto take = [&](const auto& pair, DType own) {
      if (!pair.empty()) dtype = own;
      values.insert(values.end(), pair.begin(), pair.end());
    };
    take(control.int32_false_true(), DType::kInt32);
    take(control.fp32_false_true(), DType::kFloat32);
    take(control.bool_false_true(), DType::kBool);
    if (control.kind() == Batching::Control::CONTROL_SEQUENCE_CORRID) {
      dtype = DTypeOfConfig(control.data_type());
      if (!dtype || IsFloat(*dtype) || dtype == DType::kBool || !values.empty()) {
        return Invalid("it needs only a data_type, of integers");
      }
    } else if (!dtype || values.size() != 2) {
      return Invalid("it needs two values in int32_false_true, fp32_false_true or bool_false_true");
    }
    if (dtype != result.type.dtype || !HasOnlyOnes(shape)) {
      return Invalid("the configuration makes it one {}, but the model takes {}", *dtype,
                     InputType(declared.name()));
    }
    for (const double& value : values) {
      ASSIGN_OR_RETURN(Tensor tensor, Tensor::FromValues(result.type, {&value, 1}, host_));
      result.values.push_back(std::move(tensor));
    }
    return result;
  }

  absl::StatusOr<State> Read(const Batching::State& declared) const {
    const TensorType& input = InputType(declared.input_name());
    ASSIGN_OR_RETURN(const TensorType type, TypeOf(declared));
    RETURN_IF_ERROR(ValidateType(type, Sizes::kMayBeDynamic));
    const auto& outputs = network_.outputs();
    const auto output = std::ranges::find(outputs, declared.output_name(), &Network::Output::name);
    if (output == outputs.end())
      return Invalid("the model has no output {:?}", declared.output_name());
    for (const TensorType& own : {input, output->type.value_or(input)}) {
      if (own.dtype == type.dtype && Admits(own.shape, type.shape)) continue;
      return Invalid("the configuration makes it {}{}, but the model has {}", type,
                     has_batch_axis_ ? ", with the batch axis" : "", own);
    }
    ASSIGN_OR_RETURN(Tensor initial, InitialValue(declared, type));
    RETURN_IF_ERROR(CheckInput({declared.input_name(), input}, initial.type()));
    return State{output->name, static_cast<size_t>(output - outputs.begin()), type,
                 std::move(initial)};
  }

 private:
  const TensorType& InputType(const std::string& name) const {
    return std::ranges::find(network_.spec().inputs, name, &NamedType::name)->type;
  }

  absl::StatusOr<TensorType> TypeOf(const auto& declared) const {
    const std::optional<DType> dtype = DTypeOfConfig(declared.data_type());
    if (!dtype) return Invalid("it needs a data_type of numbers, and dims");
    TensorType type{*dtype, Dims(has_batch_axis_ ? 1 : 0, 1)};
    type.shape.insert(type.shape.end(), declared.dims().begin(), declared.dims().end());
    return type;
  }

  absl::StatusOr<Tensor> InitialValue(const Batching::State& declared, TensorType type) const {
    if (declared.initial_state().empty()) {
      std::ranges::replace(type.shape, kDynamic, 1);  // As in Triton.
      RETURN_IF_ERROR(ValidateType(type));
      return Initialize({.kind = "zero"}, type, host_);
    }
    if (declared.initial_state_size() > 1) return Invalid("it may have only one initial_state");
    const Batching::InitialState& initial = declared.initial_state(0);
    ASSIGN_OR_RETURN(const TensorType own, TypeOf(initial));
    if (!ValidateType(own).ok() || own.dtype != type.dtype || !MayEqual(type.shape, own.shape)) {
      return Invalid("its initial_state must have fixed sizes that fit {}, got {}", type, own);
    }
    if (!initial.has_data_file()) return Initialize({.kind = "zero"}, own, host_);
    ASSIGN_OR_RETURN(const ByteSource file,
                     files_.Open(std::filesystem::path("initial_state") / initial.data_file()));
    if (file.size() < own.byte_size()) {
      return Invalid("its initial_state needs {} bytes, and {:?} has {}", own.byte_size(),
                     initial.data_file(), file.size());
    }
    ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(own, host_));
    RETURN_IF_ERROR(file.Read(0, {tensor.data(), static_cast<size_t>(own.byte_size())}));
    wire::NormalizeBools(tensor);
    return tensor;
  }

  bool has_batch_axis_;
  const Network& network_;
  const ModelFiles& files_;
  Device& host_;
};

std::vector<std::string> SequenceInputs::ServerInputs(const ModelConfig& config) {
  std::vector<std::string> names;
  const Batching& batching = config.sequence_batching();
  for (const auto& control : batching.control_input()) names.push_back(control.name());
  for (const auto& state : batching.state()) names.push_back(state.input_name());
  return names;
}

absl::StatusOr<SequenceInputs> SequenceInputs::Create(const ModelConfig& config,
                                                      const Network& network,
                                                      const ModelFiles& files, Device& host) {
  const Reader reader(config, network, files, host);
  SequenceInputs inputs;
  for (const auto& declared : config.sequence_batching().control_input()) {
    ASSIGN_OR_RETURN(Control control,
                     About("control_input", declared.name(), reader.Read(declared)));
    inputs.controls_.push_back(std::move(control));
  }
  for (const auto& declared : config.sequence_batching().state()) {
    ASSIGN_OR_RETURN(State state, About("state", declared.input_name(), reader.Read(declared)));
    inputs.states_.push_back(std::move(state));
  }
  return inputs;
}

absl::Status SequenceInputs::Append(const SequenceTag& tag, std::span<const Tensor> state,
                                    Device& host, std::vector<Tensor>& inputs) const {
  for (const auto& [kind, type, values] : controls_) {
    if (values.empty()) {
      ASSIGN_OR_RETURN(Tensor id, IdOf(tag, type, host));
      inputs.push_back(std::move(id));
    } else if (kind == Batching::Control::CONTROL_SEQUENCE_READY) {
      inputs.push_back(values[1]);  // A batch holds no empty slot.
    } else {
      const bool is_start = kind == Batching::Control::CONTROL_SEQUENCE_START;
      inputs.push_back(values[is_start ? tag.is_start : tag.is_end]);
    }
  }
  for (size_t i = 0; i < states_.size(); ++i) {
    inputs.push_back(state.empty() ? states_[i].initial : state[i]);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> SequenceInputs::NextState(std::span<const OutputPart> outputs,
                                                              const Mover& mover) const {
  std::vector<Tensor> next;
  for (const State& state : states_) {
    const OutputPart& output = outputs[state.output];
    if (output.type.dtype != state.type.dtype || !MayEqual(state.type.shape, output.type.shape)) {
      return Invalid("the model gave {} for the state {:?}, but its configuration says {}",
                     output.type, state.output_name, state.type);
    }
    ASSIGN_OR_RETURN(Tensor tensor, mover.Take(output));
    next.push_back(std::move(tensor));
  }
  return next;
}

}  // namespace opserve::serving
