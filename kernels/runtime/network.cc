#include "kernels/runtime/network.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "kernels/ops/registry.h"

namespace opserve {
namespace {

template <typename T>
std::vector<T> Pick(const std::vector<T>& all, const std::vector<int>& indices) {
  std::vector<T> picked;
  picked.reserve(indices.size());
  for (const int index : indices) picked.push_back(all[index]);
  return picked;
}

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
  if (spec.nodes.size() > kMaxNodes) {
    return Error(Reason::kLimitExceeded, "the network has {} nodes, and the limit is {}",
                 spec.nodes.size(), kMaxNodes);
  }
  std::shared_ptr<Network> network(new Network(std::move(spec)));
  RETURN_IF_ERROR(network->Resolve());
  return network;
}

absl::StatusOr<std::shared_ptr<const Network>> Network::OfOneOp(
    std::string op, Attrs attrs, std::span<const TensorType> inputs) {
  std::shared_ptr<Network> network(
      new Network({.nodes = {{std::move(op), {}, {}, std::move(attrs)}}}));
  network->is_one_op_ = true;
  NetworkSpec& spec = network->spec_;
  NodeSpec& node = spec.nodes[0];
  for (const TensorType& type : inputs) {
    spec.inputs.push_back({node.inputs.emplace_back(fmt::format("x{}", node.inputs.size())), type});
  }
  // Only the op knows how many outputs it has.
  const auto created = CreateOp(node.op, node.attrs);
  const absl::StatusOr<Types> outputs = created.ok() ? (*created)->Infer(inputs) : created.status();
  if (!outputs.ok()) return network->Blame(outputs.status(), {0});
  for (size_t i = 0; i < outputs->size(); ++i) node.outputs.push_back(fmt::format("y{}", i));
  spec.outputs = node.outputs;
  RETURN_IF_ERROR(network->Resolve());
  return network;
}

int64_t Network::parameter_bytes() const {
  int64_t bytes = 0;
  for (const NamedTensor& parameter : spec_.parameters)
    bytes += parameter.tensor.type().byte_size();
  return bytes;
}

absl::Status Network::Resolve() {
  std::vector<std::string> given;
  Types declared;
  for (const auto& [name, type] : spec_.inputs) {
    given.push_back(name);
    declared.push_back(type);
  }
  for (const NamedTensor& parameter : spec_.parameters) given.push_back(parameter.name);
  ASSIGN_OR_RETURN(const std::vector<size_t> order,
                   ExecutionOrder(given, spec_.nodes, spec_.outputs));
  RETURN_IF_ERROR(CheckOutputsDiffer(spec_.outputs));

  absl::flat_hash_map<std::string_view, int> values;
  for (const std::string& name : given) values.emplace(name, values.size());
  for (const size_t index : order) {
    const NodeSpec& node = spec_.nodes[index];
    Call& call = calls_.emplace_back(static_cast<int>(index));
    auto op = CreateOp(node.op, node.attrs);
    if (!op.ok()) return Blame(op.status(), {call.node});
    call.op = *std::move(op);
    for (const std::string& name : node.inputs) call.inputs.push_back(values.at(name));
    for (const std::string& name : node.outputs) values.emplace(name, values.size());
  }

  ASSIGN_OR_RETURN(const Types types, Infer(declared));
  for (const std::string& name : spec_.outputs) {
    outputs_.push_back({name, types[output_values_.emplace_back(values.at(name))]});
  }
  return absl::OkStatus();
}

absl::StatusOr<Types> Network::Infer(std::span<const TensorType> inputs) const {
  Types types(inputs.begin(), inputs.end());
  for (const NamedTensor& parameter : spec_.parameters) types.push_back(parameter.tensor.type());
  for (const Call& call : calls_) {
    absl::StatusOr<Types> outputs = call.op->Infer(Pick(types, call.inputs));
    const size_t named = spec_.nodes[call.node].outputs.size();
    if (outputs.ok() && outputs->size() != named) {
      outputs = Error(Reason::kInvalidNetwork, "the node names {} outputs, but the op gives {}",
                      named, outputs->size());
    }
    if (!outputs.ok()) return Blame(outputs.status(), {call.node});
    types.insert(types.end(), outputs->begin(), outputs->end());
  }
  return types;
}

absl::StatusOr<Graph> Network::Lower(std::span<const TensorType> inputs, bool force_fp16) const {
  for (size_t i = 0; i < inputs.size(); ++i)
    RETURN_IF_ERROR(CheckInput(spec_.inputs[i], inputs[i]));
  ASSIGN_OR_RETURN(const Types types, Infer(inputs));

  Builder builder;
  Values values;
  const auto define = [&](Value value) {
    const bool is_narrowed = force_fp16 && types[values.size()].dtype == DType::kFloat32;
    values.push_back(is_narrowed ? builder.Cast(value, DType::kFloat16) : value);
  };
  const auto as_declared = [&](const std::vector<int>& indices) {
    Values result;
    for (const int index : indices)
      result.push_back(builder.Cast(values[index], types[index].dtype));
    return result;
  };
  const auto is_float32 = [&](int index) { return types[index].dtype == DType::kFloat32; };

  for (const TensorType& type : inputs) define(builder.Input(type));
  for (const NamedTensor& parameter : spec_.parameters) define(builder.Constant(parameter.tensor));
  for (const Call& call : calls_) {
    builder.SetOrigins({call.node});
    // Beside another dtype, a narrowed float32 must still promote as float32 does.
    const Values arguments = std::ranges::all_of(call.inputs, is_float32)
                                 ? Pick(values, call.inputs)
                                 : as_declared(call.inputs);
    std::ranges::for_each(call.op->Lower(builder, arguments), define);
  }
  builder.SetOrigins({});
  Values outputs = as_declared(output_values_);
  return std::move(builder).Finish(std::move(outputs));
}

absl::Status Network::Blame(const absl::Status& status, const std::vector<int>& origins) const {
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
