#include "opserve/network.h"

#include <ranges>

#include "client/lib/handles.h"
#include "client/lib/messages.h"
#include "client/lib/network_call.h"
#include "client/lib/operand_encoder.h"
#include "client/lib/transfer.h"
#include "opserve/client.h"

namespace opserve::client {
namespace internal {

NetworkState::NetworkState(std::shared_ptr<Session> owner, const v1::NetworkInfo& info)
    : session(std::move(owner)),
      id(info.id()),
      inputs(DecodeTypes(info.inputs())),
      outputs(DecodeOutputs(info.outputs())) {}

namespace {

v1::RunNetworkResponse RunNetwork(const CallScope& scope, uint64_t network_id, const Inputs& inputs,
                                  v1::Delivery delivery) {
  v1::RunNetworkRequest request;
  request.set_delivery(delivery);
  return InvokeOnNetwork(scope, &Stub::AsyncRunNetwork, std::move(request), network_id, inputs);
}

std::map<std::string, Tensor> AdoptResidentOutputs(const CallScope& scope,
                                                   const v1::RunNetworkResponse& response) {
  std::map<std::string, Tensor> tensors;
  for (const v1::Tensor& output : response.outputs()) {
    if (output.has_id()) tensors.emplace(output.name(), Adopt(scope, output, response.stats()));
  }
  return tensors;
}

}  // namespace
}  // namespace internal

using internal::CallScope;
using internal::Decode;
using internal::Encode;
using internal::Stub;
using internal::Utf8;

std::map<std::string, std::string> NetworkBuilder::Call(
    const Network& network, const std::map<std::string, std::string>& inputs) {
  NetworkCall call{network.state_};
  std::vector<std::string> names;
  for (const NamedType& input : network.inputs()) {
    const auto given = inputs.find(names.emplace_back(input.name));
    if (given != inputs.end()) call.inputs.push_back(given->second);
  }
  if (call.inputs.size() != names.size() || inputs.size() != names.size()) {
    internal::Throw(opserve::Error(Reason::kInvalidRequest, "the network's inputs are {}, got {}",
                                   names, std::views::keys(inputs)));
  }
  std::map<std::string, std::string> outputs;
  for (const OutputInfo& output : network.outputs()) {
    outputs[output.name] =
        call.outputs.emplace_back(fmt::format("{}#call{}", output.name, calls_.size()));
  }
  calls_.push_back(std::move(call));
  return outputs;
}

Network Client::Build(const NetworkBuilder& network, const CallOptions& options) const {
  const CallScope scope(session_, options);
  v1::CreateNetworkRequest request;
  v1::Network& proto = *request.mutable_network();
  for (const NamedType& input : network.inputs()) Encode(input, *proto.add_inputs());
  internal::OperandEncoder encoder(scope);
  for (const auto& [name, value] : network.parameters()) {
    encoder.EncodeNamed(name, value, *proto.add_parameters());
  }
  for (const Node& node : network.nodes()) Encode(node, *proto.add_nodes());
  for (const std::string& name : network.outputs()) proto.add_outputs(Utf8(name));
  for (const NamedType& output : network.output_types()) Encode(output, *proto.add_output_types());
  for (const auto& [called, inputs, outputs] : network.calls_) {
    if (called->session != session_) {
      internal::Throw(
          opserve::Error(Reason::kInvalidRequest, "a called network is another client's"));
    }
    v1::NetworkCall& call = *request.add_calls();
    call.set_network_id(called->id);
    for (const std::string& name : inputs) call.add_inputs(Utf8(name));
    for (const std::string& name : outputs) call.add_outputs(Utf8(name));
  }

  session_->FlushReleases(scope.deadline);
  return internal::Access::Wrap(std::make_shared<internal::NetworkState>(
      session_, scope.Invoke(&Stub::AsyncCreateNetwork, std::move(request)).network()));
}

const std::vector<NamedType>& Network::inputs() const { return state_->inputs; }

const std::vector<OutputInfo>& Network::outputs() const { return state_->outputs; }

RunResult Network::Run(const Inputs& inputs, const CallOptions& options) const {
  const CallScope scope(state_->session, options);
  v1::RunNetworkResponse response =
      internal::RunNetwork(scope, state_->id, inputs, v1::DELIVERY_BY_SIZE);
  // Adopted first, so that all of them are freed even if a download fails.
  const auto large_outputs = internal::AdoptResidentOutputs(scope, response);
  RunResult result{.stats = Decode(response.stats())};
  for (v1::Tensor& output : *response.mutable_outputs()) {
    if (result.outputs.contains(output.name())) continue;
    result.outputs.emplace(output.name(), output.has_id() ? DownloadResident(scope, output)
                                                          : internal::TakeArray(output));
  }
  return result;
}

std::map<std::string, Tensor> Network::RunResident(const Inputs& inputs,
                                                   const CallOptions& options) const {
  const CallScope scope(state_->session, options);
  return internal::AdoptResidentOutputs(
      scope, internal::RunNetwork(scope, state_->id, inputs, v1::DELIVERY_RESIDENT));
}

RunStats Network::Time(const Inputs& inputs, const CallOptions& options) const {
  const CallScope scope(state_->session, options);
  return Decode(internal::RunNetwork(scope, state_->id, inputs, v1::DELIVERY_DISCARD).stats());
}

Plan Network::Explain(const std::map<std::string, TensorType>& inputs,
                      const CallOptions& options) const {
  v1::ExplainNetworkRequest request;
  for (const auto& [name, type] : inputs) Encode(NamedType{name, type}, *request.add_inputs());
  const CallScope scope(state_->session, options);
  return Decode(internal::InvokeOnNetwork(scope, &Stub::AsyncExplainNetwork, std::move(request),
                                          state_->id, {})
                    .plan());
}

Plan Network::Profile(const Inputs& inputs, const CallOptions& options) const {
  v1::ExplainNetworkRequest request;
  request.set_profile(true);
  const CallScope scope(state_->session, options);
  return Decode(internal::InvokeOnNetwork(scope, &Stub::AsyncExplainNetwork, std::move(request),
                                          state_->id, inputs)
                    .plan());
}

}  // namespace opserve::client
