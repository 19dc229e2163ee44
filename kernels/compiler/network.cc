#include "kernels/compiler/network.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "kernels/compiler/network_limits.h"
#include "kernels/core/any_rank.h"
#include "kernels/core/op_label.h"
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
  auto created = CreateOp(network->spec_.nodes[0].op, network->spec_.nodes[0].attrs);
  if (!created.ok()) return network->Blame(created.status(), {0});
  Call call{.op = *std::move(created),
            .first_output = static_cast<int>(inputs.size()),
            .output_count = output_count};
  for (const TensorType& type : inputs) {
    const int value = call.inputs.emplace_back(static_cast<int>(call.inputs.size()));
    network->spec_.inputs.push_back({fmt::format("x{}", value), type});
  }
  network->schedule_ = {.calls = {std::move(call)}, .order = {0}};
  network->schedule_.values.resize(inputs.size() + output_count, {.last_use = 0});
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

absl::Status Network::Resolve() {
  ASSIGN_OR_RETURN(schedule_, Schedule::Of(spec_));
  RETURN_IF_ERROR(CheckOutputsDiffer(spec_.outputs));
  for (const NamedTensor& parameter : spec_.parameters) {
    parameter_buffers_.insert(parameter.tensor.buffer().get());
  }
  ASSIGN_OR_RETURN(const std::vector<std::optional<TensorType>> types, Infer());
  absl::flat_hash_map<std::string_view, const TensorType*> declared;
  for (const auto& [name, type] : spec_.output_types) declared.emplace(name, &type);
  for (size_t i = 0; i < spec_.outputs.size(); ++i) {
    Output& output = outputs_.emplace_back(spec_.outputs[i], types[schedule_.outputs[i]]);
    const auto found = declared.find(output.name);
    if (!output.type && found != declared.end()) output.type = *found->second;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::optional<TensorType>>> Network::Infer() const {
  std::vector<std::optional<TensorType>> types;
  types.reserve(schedule_.values.size());
  for (const NamedType& input : spec_.inputs) types.emplace_back(input.type);
  for (const NamedTensor& parameter : spec_.parameters) types.emplace_back(parameter.tensor.type());
  for (const Call& call : schedule_.calls) {
    // A branch may be wrong for the sizes for which it is never taken.
    if (call.kind != Call::Kind::kOp || call.nested) continue;
    types.resize(call.first_output);
    Types inputs;
    for (const int input : call.inputs) {
      if (types[input] && !HasAnyRank(types[input]->shape)) inputs.push_back(*types[input]);
    }
    const absl::StatusOr<std::optional<Types>> inferred =
        inputs.size() == call.inputs.size() ? call.op->Infer(inputs, call.output_count)
                                            : std::nullopt;
    if (!inferred.ok()) return Blame(inferred.status(), {call.node});
    const std::optional<Types>& outputs = *inferred;
    if (!outputs) {
      types.resize(types.size() + call.output_count);
      continue;
    }
    const absl::Status counted = CheckOutputCount(call, outputs->size());
    if (!counted.ok()) return Blame(counted, {call.node});
    types.insert(types.end(), outputs->begin(), outputs->end());
  }
  types.resize(schedule_.values.size());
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
  if (!is_one_op_) return BlameNode(status, spec_, origins.front());
  const std::string& op = spec_.nodes[0].op;
  const absl::Status detailed = WithDetail(status, "op", op);
  return HasReason(status, Reason::kUnknownOp) ? detailed
                                               : WithContext(detailed, OpLabel(spec_.nodes[0]));
}

absl::Status Network::BlameCall(const absl::Status& status, const Call& call) const {
  return Blame(BlameNested(status, call.nested), {call.node});
}

}  // namespace opserve
