#include "kernels/compiler/network.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "kernels/compiler/network_limits.h"
#include "kernels/ops/registry.h"

namespace opserve {
namespace {

absl::Status CheckOutputsDiffer(const std::vector<std::string>& outputs) {
  absl::flat_hash_set<std::string_view> seen;
  for (const std::string& name : outputs) {
    if (!seen.insert(name).second) {
      return Error(Reason::kInvalidNetwork, "the network's outputs list {:?} twice", name);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Network>> Network::Create(NetworkSpec spec) {
  RETURN_IF_ERROR(CheckDescriptionSize(spec));
  std::shared_ptr<Network> network(new Network(std::move(spec)));
  RETURN_IF_ERROR(network->Resolve());
  return network;
}

absl::StatusOr<std::shared_ptr<const Network>> Network::OfOneOp(std::string op, Attrs attrs,
                                                                std::span<const TensorType> inputs,
                                                                size_t output_count) {
  if (output_count > kMaxEagerOutputs) {
    return Error(Reason::kLimitExceeded, "the call asks for {} outputs, and the fixed limit is {}",
                 output_count, kMaxEagerOutputs);
  }
  std::shared_ptr<Network> network(
      new Network({.nodes = {{std::move(op), {}, {}, std::move(attrs)}}}));
  network->is_one_op_ = true;
  std::vector<int> values;
  for (const TensorType& type : inputs) {
    const int value = values.emplace_back(static_cast<int>(values.size()));
    network->spec_.inputs.push_back({fmt::format("x{}", value), type});
  }
  RETURN_IF_ERROR(network->AddCall(0, std::move(values), output_count));
  RETURN_IF_ERROR(network->Infer().status());
  return network;
}

int64_t Network::BytesHeldOn(const Device& device) const {
  const std::vector<Buffer::Shared> folded = constants_.Live();
  absl::flat_hash_set<Buffer::Shared> buffers(folded.begin(), folded.end());
  for (const NamedTensor& parameter : spec_.parameters) buffers.insert(parameter.tensor.buffer());
  int64_t bytes = 0;
  for (const Buffer::Shared& buffer : buffers) bytes += buffer->BytesHeldOn(device);
  return bytes;
}

int64_t Network::parameter_bytes() const {
  int64_t bytes = 0;
  for (const NamedTensor& parameter : spec_.parameters)
    bytes += parameter.tensor.type().byte_size();
  return bytes;
}

void Network::Attach(std::shared_ptr<void> part) const {
  const std::lock_guard lock(mutex_);
  attached_.push_back(std::move(part));
}

absl::Status Network::AddCall(size_t node, std::vector<int> inputs, size_t output_count) {
  const auto index = static_cast<int>(node);
  auto op = CreateOp(spec_.nodes[node].op, spec_.nodes[node].attrs);
  if (!op.ok()) return Blame(op.status(), {index});
  calls_.push_back({index, *std::move(op), std::move(inputs), output_count});
  return absl::OkStatus();
}

absl::Status Network::Resolve() {
  std::vector<std::string> given;
  given.reserve(spec_.inputs.size() + spec_.parameters.size());
  for (const NamedType& input : spec_.inputs) given.push_back(input.name);
  for (const NamedTensor& parameter : spec_.parameters) given.push_back(parameter.name);
  ASSIGN_OR_RETURN(const std::vector<size_t> order,
                   ExecutionOrder(given, spec_.nodes, spec_.outputs));
  RETURN_IF_ERROR(CheckOutputsDiffer(spec_.outputs));

  absl::flat_hash_map<std::string_view, int> values;
  for (const std::string& name : given) values.emplace(name, values.size());
  for (const size_t index : order) {
    const NodeSpec& node = spec_.nodes[index];
    std::vector<int> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) inputs.push_back(values.at(name));
    RETURN_IF_ERROR(AddCall(index, std::move(inputs), node.outputs.size()));
    for (const std::string& name : node.outputs) values.emplace(name, values.size());
  }

  ASSIGN_OR_RETURN(std::vector<std::optional<TensorType>> types, Infer());
  for (const auto& [name, type] : spec_.output_types) {
    const auto found = values.find(name);
    if (found != values.end() && !types[found->second]) types[found->second] = type;
  }
  for (const std::string& name : spec_.outputs) {
    outputs_.push_back({name, values.at(name), types[values.at(name)]});
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::optional<TensorType>>> Network::Infer() const {
  std::vector<std::optional<TensorType>> types;
  types.reserve(spec_.inputs.size() + spec_.parameters.size() + calls_.size());
  for (const NamedType& input : spec_.inputs) types.emplace_back(input.type);
  for (const NamedTensor& parameter : spec_.parameters) types.emplace_back(parameter.tensor.type());
  for (const Call& call : calls_) {
    Types inputs;
    for (const int input : call.inputs) {
      if (types[input]) inputs.push_back(*types[input]);
    }
    const absl::StatusOr<Types> outputs =
        inputs.size() == call.inputs.size() ? call.op->Infer(inputs) : Types();
    if (!outputs.ok()) return Blame(outputs.status(), {call.node});
    if (outputs->empty()) {
      types.resize(types.size() + call.output_count);
      continue;
    }
    const absl::Status counted = CheckOutputCount(call, outputs->size());
    if (!counted.ok()) return Blame(counted, {call.node});
    types.insert(types.end(), outputs->begin(), outputs->end());
  }
  return types;
}

absl::Status Network::CheckOutputCount(const Call& call, size_t count) const {
  if (count == call.output_count || (is_one_op_ && call.output_count == 0)) return absl::OkStatus();
  return Error(is_one_op_ ? Reason::kInvalidRequest : Reason::kInvalidNetwork,
               "the {} names {} outputs, but the op gives {}", is_one_op_ ? "call" : "node",
               call.output_count, count);
}

absl::Status Network::Blame(const absl::Status& status, const Origins& origins) const {
  if (origins.empty()) return status;
  const int index = origins.front();
  const NodeSpec& node = spec_.nodes[index];
  const absl::Status detailed = WithDetail(status, "op", node.op);
  if (is_one_op_) {
    return HasReason(status, Reason::kUnknownOp) ? detailed : WithContext(detailed, node.op);
  }
  return WithContext(WithDetail(detailed, "node", fmt::to_string(index)),
                     DescribeNode(index, node));
}

}  // namespace opserve
