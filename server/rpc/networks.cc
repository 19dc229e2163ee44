#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "proto/wire/convert.h"
#include "server/rpc/handlers.h"
#include "server/rpc/paging.h"
#include "server/rpc/run_codec.h"
#include "server/rpc/tensor_codec.h"

namespace opserve::rpc {
namespace {

constexpr int kProfileRuns = 5;

// Says in an error which input or parameter it is about.
template <typename T>
absl::StatusOr<T> About(std::string_view role, const v1::Tensor& proto, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return WithContext(result.status(), fmt::format("{} {:?}", role, proto.name()));
}

// A resident parameter shares the charge that it has already.
absl::StatusOr<std::vector<Session::Charge>> ChargeParameters(const Call& call, Session& session,
                                                              const v1::Network& proto) {
  std::vector<Session::Charge> charges;
  for (const v1::Tensor& parameter : proto.parameters()) {
    Session::Charge& charge = charges.emplace_back(session.ChargeOf(parameter.id()));
    if (charge != nullptr) continue;
    ASSIGN_OR_RETURN(const TensorType type,
                     About("parameter", parameter, ReadType(call, parameter)));
    ASSIGN_OR_RETURN(charge, About("parameter", parameter, session.Reserve(type.byte_size())));
  }
  return charges;
}

absl::StatusOr<NetworkSpec> ReadNetwork(const Call& call, const v1::Network& proto) {
  NetworkSpec spec{.outputs = {proto.outputs().begin(), proto.outputs().end()}};
  for (const v1::Tensor& input : proto.inputs()) {
    ASSIGN_OR_RETURN(TensorType type,
                     About("input", input, wire::TypeOf(input, Sizes::kMayBeDynamic)));
    spec.inputs.push_back({input.name(), std::move(type)});
  }
  for (const v1::Tensor& output : proto.output_types()) {
    ASSIGN_OR_RETURN(TensorType type,
                     About("output", output, wire::TypeOf(output, Sizes::kMayBeDynamic)));
    spec.output_types.push_back({output.name(), std::move(type)});
  }
  for (const v1::Node& node : proto.nodes()) {
    ASSIGN_OR_RETURN(NodeSpec read, wire::FromProto(node, spec.nodes.size()));
    spec.nodes.push_back(std::move(read));
  }
  for (const v1::Tensor& parameter : proto.parameters()) {
    RETURN_IF_ERROR(call.interruption().Check());
    ASSIGN_OR_RETURN(Tensor tensor, About("parameter", parameter, ReadTensor(call, parameter)));
    ASSIGN_OR_RETURN(tensor, tensor.To(call.host()));
    spec.parameters.push_back({parameter.name(), std::move(tensor)});
  }
  return spec;
}

void Describe(const Session::NetworkEntry& entry, v1::NetworkInfo& info) {
  const auto describe = [](const std::string& name, const std::optional<TensorType>& type,
                           v1::Tensor& proto) {
    proto.set_name(name);
    if (type) wire::SetType(*type, proto);
  };
  info.set_id(entry.id);
  for (const auto& [name, type] : entry.network->spec().inputs) {
    describe(name, type, *info.add_inputs());
  }
  for (const Network::Output& output : entry.network->outputs()) {
    describe(output.name, output.type, *info.add_outputs());
  }
  info.set_node_count(std::ssize(entry.network->spec().nodes));
  info.set_parameter_bytes(entry.network->parameter_bytes());
}

absl::StatusOr<std::shared_ptr<const Network>> FindNetwork(const Call& call, uint64_t id) {
  ASSIGN_OR_RETURN(const Session* session, call.session());
  return session->FindNetwork(id);
}

// Reads the inputs that `given` names, in the network's order.
template <typename T>
absl::StatusOr<std::vector<T>> ReadInputs(const Call& call, const Network& network,
                                          const TensorProtos& given,
                                          absl::StatusOr<T> (*read)(const Call&,
                                                                    const v1::Tensor&)) {
  absl::flat_hash_map<std::string_view, const v1::Tensor*> by_name;
  std::vector<std::string_view> names;
  for (const NamedType& input : network.spec().inputs)
    by_name[names.emplace_back(input.name)] = nullptr;
  for (const v1::Tensor& proto : given) {
    const auto found = by_name.find(proto.name());
    if (found == by_name.end()) {
      return Error(Reason::kInvalidRequest, "the network has no input {:?}; its inputs are {}",
                   proto.name(), names);
    }
    if (std::exchange(found->second, &proto) != nullptr) {
      return Error(Reason::kInvalidRequest, "input {:?} is given twice", proto.name());
    }
  }
  std::vector<T> inputs;
  for (const std::string_view name : names) {
    const v1::Tensor* proto = by_name[name];
    if (proto == nullptr) return Error(Reason::kInvalidRequest, "input {:?} is missing", name);
    ASSIGN_OR_RETURN(T input, About("input", *proto, read(call, *proto)));
    inputs.push_back(std::move(input));
  }
  return inputs;
}

// The plan, with each step's fastest time.
absl::StatusOr<v1::Plan> Profile(const Call& call, const Network& network,
                                 const TensorProtos& given, const RunOptions& options) {
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, ReadInputs(call, network, given, ReadTensor));
  CompiledPlan compiled{};
  std::vector<double> fastest;
  for (int run = 0; run < kProfileRuns; ++run) {
    std::vector<double> times;
    const RunControl control{.interruption = call.interruption(), .step_times = &times};
    ASSIGN_OR_RETURN(RunResult result, call.engine().Run(network, inputs, options, control));
    if (run > 0) std::ranges::transform(times, fastest, times.begin(), std::ranges::min);
    fastest = std::move(times);
    compiled = std::move(result.compiled);
  }
  return DescribePlan(network, compiled, fastest);
}

}  // namespace

absl::Status Handle(Call& call, const v1::CreateNetworkRequest& request,
                    v1::CreateNetworkResponse& response) {
  ASSIGN_OR_RETURN(Session * session, call.session());
  ASSIGN_OR_RETURN(auto charges, ChargeParameters(call, *session, request.network()));
  ASSIGN_OR_RETURN(NetworkSpec spec, ReadNetwork(call, request.network()));
  ASSIGN_OR_RETURN(std::shared_ptr<const Network> network, Network::Create(std::move(spec)));
  ASSIGN_OR_RETURN(
      const Session::NetworkEntry entry,
      session->AddNetwork(std::move(network), std::move(charges), request.request_id()));
  Describe(entry, *response.mutable_network());
  return absl::OkStatus();
}

absl::Status Handle(Call& call, const v1::GetNetworkRequest& request,
                    v1::GetNetworkResponse& response) {
  ASSIGN_OR_RETURN(const auto network, FindNetwork(call, request.network_id()));
  Describe({request.network_id(), network}, *response.mutable_network());
  return absl::OkStatus();
}

absl::Status Handle(Call& call, const v1::ListNetworksRequest& request,
                    v1::ListNetworksResponse& response) {
  using Entry = Session::NetworkEntry;
  ASSIGN_OR_RETURN(const Session* session, call.session());
  return FillPage(
      request, response, session->ListNetworks(),
      [](const Entry& entry) { return fmt::format("{:016x}", entry.id); },
      [&](const Entry& entry) { Describe(entry, *response.add_networks()); });
}

absl::Status Handle(Call& call, const v1::DeleteNetworkRequest& request,
                    v1::DeleteNetworkResponse&) {
  ASSIGN_OR_RETURN(Session * session, call.session());
  return session->DeleteNetwork(request.network_id());
}

absl::Status Handle(Call& call, const v1::ExplainNetworkRequest& request,
                    v1::ExplainNetworkResponse& response) {
  ASSIGN_OR_RETURN(const auto network, FindNetwork(call, request.network_id()));
  ASSIGN_OR_RETURN(const RunOptions options, ReadOptions(request.options()));
  if (request.profile()) {
    ASSIGN_OR_RETURN(*response.mutable_plan(), Profile(call, *network, request.inputs(), options));
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Types types, ReadInputs(call, *network, request.inputs(), ReadType));
  ASSIGN_OR_RETURN(const CompiledPlan compiled, call.engine().GetPlan(*network, types, options));
  *response.mutable_plan() = DescribePlan(*network, compiled, {});
  return absl::OkStatus();
}

absl::Status Handle(Call& call, const v1::RunNetworkRequest& request,
                    v1::RunNetworkResponse& response) {
  ASSIGN_OR_RETURN(const auto network, FindNetwork(call, request.network_id()));
  ASSIGN_OR_RETURN(const RunOptions options, ReadOptions(request.options()));
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs,
                   ReadInputs(call, *network, request.inputs(), ReadTensor));
  ASSIGN_OR_RETURN(const RunResult result,
                   call.engine().Run(*network, std::move(inputs), options, {call.interruption()}));
  RETURN_IF_ERROR(
      WriteOutputs(call, result.outputs, request.delivery(), {}, *response.mutable_outputs()));
  for (int i = 0; i < response.outputs_size(); ++i) {
    response.mutable_outputs(i)->set_name(network->outputs()[i].name);
  }
  *response.mutable_stats() = StatsOf(result);
  return absl::OkStatus();
}

}  // namespace opserve::rpc
