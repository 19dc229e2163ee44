#include "server/models/repository/ragged_batch.h"

#include <algorithm>
#include <numeric>

#include "kernels/core/any_rank.h"
#include "kernels/core/init.h"
#include "server/errors/errors.h"
#include "server/models/repository/datatypes.h"
#include "server/models/repository/ports.h"

namespace opserve::serving {
namespace {

using inference::BatchInput;
using inference::ModelConfig;

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Reason::kInvalidNetwork, format, std::forward<Args>(args)...);
}

absl::StatusOr<const Port*> SourceOf(const auto& declared, const Signature& signature) {
  if (declared.source_input_size() != 1) return Invalid("it needs exactly one source_input");
  return FindInput(signature, declared.source_input(0));
}

}  // namespace

bool RaggedBatch::IsAskedFor(const ModelConfig& config) {
  return !config.batch_input().empty() || !config.batch_output().empty() ||
         std::ranges::any_of(config.input(), &inference::ModelInput::allow_ragged_batch);
}

std::vector<std::string> RaggedBatch::ServerInputs(const ModelConfig& config) {
  std::vector<std::string> names;
  for (const BatchInput& input : config.batch_input()) {
    std::ranges::copy(input.target_name(), std::back_inserter(names));
  }
  return names;
}

absl::Status RaggedBatch::ForgetShapes(const ModelConfig& config, std::span<NetworkTensor> inputs,
                                       std::span<NetworkTensor> outputs) {
  for (const inference::ModelInput& declared : config.input()) {
    const auto input = std::ranges::find(inputs, declared.name(), &NetworkTensor::name);
    if (!declared.allow_ragged_batch() || input == inputs.end()) continue;
    std::optional<TensorType>& type = input->type;
    if (!type) continue;
    if (type->rank() != 1) {
      return Invalid(
          "input {:?} has allow_ragged_batch, so the model must take it as a vector of "
          "all of a batch's elements, but it takes {}",
          input->name, *type);
    }
    type->shape = {kAnyRank};
  }
  for (const inference::BatchOutput& declared : config.batch_output()) {
    for (NetworkTensor& output : outputs) {
      if (output.type && std::ranges::count(declared.target_name(), output.name) > 0) {
        output.type->shape = {kAnyRank};
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<RaggedBatch> RaggedBatch::Create(const ModelConfig& config,
                                                const Signature& signature,
                                                const Network& network) {
  RaggedBatch batch;
  batch.has_batch_axis_ = signature.has_batch_axis;
  batch.is_ragged_.resize(signature.inputs.size());
  for (int i = 0; i < config.input_size(); ++i) {
    batch.is_ragged_[signature.inputs[i].index] = config.input(i).allow_ragged_batch();
  }
  for (const BatchInput& declared : config.batch_input()) {
    for (const std::string& target : declared.target_name()) {
      ASSIGN_OR_RETURN(const Port* source,
                       About("batch_input", target, SourceOf(declared, signature)));
      const TensorType& type =
          std::ranges::find(network.spec().inputs, target, &NamedType::name)->type;
      if (DTypeOfConfig(declared.data_type()) != type.dtype) {
        return Invalid("batch_input {:?} is {}, but the model takes {}", target,
                       DataType_Name(declared.data_type()), type);
      }
      batch.descriptions_.push_back({declared.kind(), type.dtype, source->index});
    }
  }
  for (const Port& port : signature.outputs) batch.outputs_[port.index].name = port.name;
  for (const inference::BatchOutput& declared : config.batch_output()) {
    for (const std::string& target : declared.target_name()) {
      ASSIGN_OR_RETURN(const Port* source,
                       About("batch_output", target, SourceOf(declared, signature)));
      ASSIGN_OR_RETURN(const Port* port,
                       About("batch_output", target, FindOutput(signature, target)));
      const Dims& shape = port->inner_shape;
      if (HasAnyRank(shape))
        return Invalid("batch_output {:?} must be in output, with its dims", target);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] >= 0 || axis < source->inner_shape.size()) continue;
        return Invalid("batch_output {:?} has the shape {}, whose sizes cannot come from {}'s {}",
                       target, shape, source->name, source->inner_shape);
      }
      batch.outputs_[port->index] = {target, source->index, shape};
    }
  }
  return batch;
}

std::string RaggedBatch::KindOf(std::span<const Tensor> inputs, int64_t rows) const {
  std::string kind = std::to_string(rows);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].shape().empty()) return "";  // A scalar has no rows to join.
    kind +=
        is_ragged_[i] ? fmt::format(" {}", inputs[i].type().rank()) : format_as(inputs[i].type());
  }
  return kind;
}

absl::StatusOr<std::vector<Tensor>> RaggedBatch::Join(std::span<const Job* const> jobs,
                                                      const Mover& mover, Device& device,
                                                      Device& host) const {
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < is_ragged_.size(); ++i) {
    std::vector<Tensor> parts;
    int64_t count = 0;
    for (const Job* job : jobs) count += parts.emplace_back(job->inputs[i]).type().element_count();
    TensorType type = parts[0].type();
    if (is_ragged_[i]) {
      type.shape = {count};
    } else if (jobs.size() > 1) {
      type.shape[0] *= std::ssize(jobs);
    }
    ASSIGN_OR_RETURN(Tensor joined, mover.Join(parts, std::move(type), device));
    inputs.push_back(std::move(joined));
  }
  for (const Description& description : descriptions_) {
    ASSIGN_OR_RETURN(Tensor tensor, Describe(description, jobs, host));
    inputs.push_back(std::move(tensor));
  }
  return inputs;
}

absl::StatusOr<Tensor> RaggedBatch::Describe(const Description& description,
                                             std::span<const Job* const> jobs, Device& host) const {
  const auto [kind, dtype, source] = description;
  std::vector<double> values;
  if (kind == BatchInput::BATCH_ITEM_SHAPE || kind == BatchInput::BATCH_ITEM_SHAPE_FLATTEN) {
    int64_t rows = 0;
    for (const Job* job : jobs) {
      const auto item = std::span(job->inputs[source].shape());
      for (int64_t row = 0; row < job->waiting.rows; ++row, ++rows) {
        values.insert(values.end(), item.begin() + (has_batch_axis_ && !item.empty()), item.end());
      }
    }
    Dims shape = {std::ssize(values)};
    if (kind == BatchInput::BATCH_ITEM_SHAPE) shape = {rows, shape[0] / std::max<int64_t>(rows, 1)};
    return Tensor::FromValues({dtype, shape}, values, host);
  }
  if (kind == BatchInput::BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO) values.push_back(0);
  for (const Job* job : jobs) values.push_back(job->inputs[source].type().element_count());
  if (kind == BatchInput::BATCH_MAX_ELEMENT_COUNT_AS_SHAPE) {
    return Initialize({.kind = "zero"}, {dtype, {static_cast<int64_t>(std::ranges::max(values))}},
                      host);
  }
  if (kind != BatchInput::BATCH_ELEMENT_COUNT) {
    std::partial_sum(values.begin(), values.end(), values.begin());
  }
  // A rounded offset would give one request some of another's elements.
  ASSIGN_OR_RETURN(Tensor counts, Tensor::FromValues({dtype, {std::ssize(values)}}, values, host));
  if (counts.ToValues() == values) return counts;
  return Error(Reason::kInvalidRequest, "a batch_input of {} cannot hold the count {}", dtype,
               values.back());
}

absl::StatusOr<std::vector<OutputPart>> RaggedBatch::Split(size_t index, const Tensor& output,
                                                           std::span<const Job* const> jobs) const {
  const auto served = outputs_.find(index);
  if (served == outputs_.end() || (jobs.size() == 1 && !served->second.source)) {
    return std::vector<OutputPart>(jobs.size(), {output.type(), output});
  }
  const auto& [name, source, declared] = served->second;
  const int64_t rows = jobs[0]->waiting.rows;
  if (!source && (output.shape().empty() || output.shape()[0] != rows * std::ssize(jobs))) {
    return Invalid("output {:?} is {} for a batch of {} rows, and is no batch_output", name,
                   output.type(), rows * std::ssize(jobs));
  }
  std::vector<OutputPart> parts;
  int64_t offset = 0;
  for (const Job* job : jobs) {
    TensorType type =
        source ? TensorType{output.dtype(), declared} : output.type().WithDim(0, rows);
    for (int axis = 0; source && axis < type.rank(); ++axis) {
      if (declared[axis] == kDynamic) type.shape[axis] = job->inputs[*source].shape().at(axis);
    }
    parts.push_back({type, output, std::exchange(offset, offset + type.byte_size())});
  }
  if (offset == output.type().byte_size()) return parts;
  return Invalid("batch_output {:?} is {}, but the sizes of its source_input make it {} elements",
                 name, output.type(), offset / ByteSize(output.dtype()));
}

}  // namespace opserve::serving
