#include "kernels/compiler/network_limits.h"
#include "proto/wire/convert.h"
#include "server/native/handlers.h"
#include "server/native/network_request.h"
#include "server/native/paging.h"
#include "server/native/run_codec.h"
#include "server/native/splice.h"
#include "server/native/tensor_codec.h"

namespace opserve::rpc {
namespace {

// A parameter that is resident on the host shares the charge that it has already.
absl::StatusOr<std::vector<Session::Charge>> ChargeParameters(const Call& call, Session& session,
                                                              const v1::Network& proto) {
  std::vector<Session::Charge> charges;
  for (const v1::Tensor& parameter : proto.parameters()) {
    Session::Charge& charge = charges.emplace_back(session.ChargeOf(parameter.id()));
    if (charge != nullptr) {
      ASSIGN_OR_RETURN(const Tensor resident, session.FindTensor(parameter.id()));
      if (resident.device().is_host()) continue;
    }
    ASSIGN_OR_RETURN(const TensorType type,
                     About("parameter", parameter, ReadType(call, parameter)));
    ASSIGN_OR_RETURN(charge,
                     About("parameter", parameter, session.Reserve(type.byte_size(), call.host())));
  }
  return charges;
}

absl::Status ReadParameters(const Call& call, const v1::Network& proto, NetworkSpec& spec) {
  for (const v1::Tensor& parameter : proto.parameters()) {
    RETURN_IF_ERROR(call.request_context().Check());
    ASSIGN_OR_RETURN(Tensor tensor, About("parameter", parameter, ReadTensor(call, parameter)));
    ASSIGN_OR_RETURN(tensor, tensor.To(call.host()));
    spec.parameters.push_back({parameter.name(), std::move(tensor)});
  }
  return absl::OkStatus();
}

// Gives the charges for the parameters that `spec` then shares.
absl::StatusOr<std::vector<Session::Charge>> SpliceCalls(const v1::CreateNetworkRequest& request,
                                                         Session& session, NetworkSpec& spec) {
  // The second is held before each copy, since a short request could ask for very many.
  std::vector<Session::Charge> charges, copies;
  for (int i = 0; i < request.calls_size(); ++i) {
    const v1::NetworkCall& call = request.calls(i);
    const auto splice = [&]() -> absl::Status {
      ASSIGN_OR_RETURN(const Session::NetworkEntry called, session.FindNetwork(call.network_id()));
      ASSIGN_OR_RETURN(copies.emplace_back(),
                       session.ReserveMetadata(MetadataBytes(called.network->spec())));
      RETURN_IF_ERROR(Splice(called.network->spec(), fmt::format("call.{}/", i),
                             std::vector(call.inputs().begin(), call.inputs().end()),
                             std::vector(call.outputs().begin(), call.outputs().end()), spec));
      std::ranges::move(session.ChargesOf(*called.network), std::back_inserter(charges));
      return CheckNodeCount(spec.nodes.size());
    };
    if (const absl::Status status = splice(); !status.ok()) {
      return WithContext(status, fmt::format("the network of call {}", i));
    }
  }
  if (!request.calls().empty()) RETURN_IF_ERROR(CheckDescriptionSize(spec));
  return charges;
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

}  // namespace

absl::Status Handle(Call& call, const v1::CreateNetworkRequest& request,
                    v1::CreateNetworkResponse& response) {
  ASSIGN_OR_RETURN(Session * session, call.session());
  const v1::Network& proto = request.network();
  RETURN_IF_ERROR(CheckNodeCount(wire::CountNodes(proto.nodes())));
  ASSIGN_OR_RETURN(NetworkSpec spec, wire::StructureOf(proto));
  RETURN_IF_ERROR(CheckDescriptionSize(spec));
  RETURN_IF_ERROR(CheckNameLength(request.request_id()));
  ASSIGN_OR_RETURN(auto charges, ChargeParameters(call, *session, proto));
  RETURN_IF_ERROR(ReadParameters(call, proto, spec));
  ASSIGN_OR_RETURN(const auto shared, SpliceCalls(request, *session, spec));
  charges.insert(charges.end(), shared.begin(), shared.end());
  ASSIGN_OR_RETURN(
      charges.emplace_back(),
      session->ReserveMetadata(MetadataBytes(spec) + std::ssize(request.request_id())));
  ASSIGN_OR_RETURN(std::shared_ptr<const Network> network, Network::Create(std::move(spec)));
  ASSIGN_OR_RETURN(
      const Session::NetworkEntry entry,
      session->AddNetwork(std::move(network), std::move(charges), request.request_id()));
  Describe(entry, *response.mutable_network());
  return absl::OkStatus();
}

absl::Status Handle(Call& call, const v1::GetNetworkRequest& request,
                    v1::GetNetworkResponse& response) {
  ASSIGN_OR_RETURN(const Session* session, call.session());
  ASSIGN_OR_RETURN(const Session::NetworkEntry entry, session->FindNetwork(request.network_id()));
  Describe(entry, *response.mutable_network());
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
  ASSIGN_OR_RETURN(const auto found, FindNetwork(call, request.network_id(), request.options()));
  const auto& [network, options] = found;
  ASSIGN_OR_RETURN(const TimedPlan plan,
                   PlanFor(call, *network, request.inputs(), options, request.profile()));
  *response.mutable_plan() = DescribePlan(*network, plan.compiled, plan.step_times);
  return absl::OkStatus();
}

absl::Status Handle(Call& call, const v1::RunNetworkRequest& request,
                    v1::RunNetworkResponse& response) {
  ASSIGN_OR_RETURN(const auto found, FindNetwork(call, request.network_id(), request.options()));
  const auto& [network, options] = found;
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs, ReadInputs(call, *network, request.inputs()));
  ASSIGN_OR_RETURN(const RunResult result, call.engine().Run(*network, std::move(inputs), options,
                                                             ControlFor(call, request.delivery())));
  RETURN_IF_ERROR(
      WriteOutputs(call, result.outputs, request.delivery(), {}, *response.mutable_outputs()));
  for (int i = 0; i < response.outputs_size(); ++i) {
    response.mutable_outputs(i)->set_name(network->outputs()[i].name);
  }
  *response.mutable_stats() = StatsOf(result);
  return absl::OkStatus();
}

}  // namespace opserve::rpc
