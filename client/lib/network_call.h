#pragma once

#include "client/lib/handles.h"
#include "client/lib/messages.h"
#include "client/lib/operand_encoder.h"

namespace opserve::client::internal {

// The handle of a network that a call has added to the session.
inline Network NetworkWithId(const CallScope& scope, uint64_t id) {
  v1::GetNetworkRequest request;
  request.set_network_id(id);
  return Access::Wrap(std::make_shared<NetworkState>(
      scope.session, scope.Invoke(&Stub::AsyncGetNetwork, std::move(request)).network()));
}

// Completes `request` with the network, its inputs and the options, and sends it.
template <typename Request, typename Response, typename AnyStub>
Response InvokeOnNetwork(const CallScope& scope, UnaryMethod<Request, Response, AnyStub> method,
                         Request request, uint64_t network_id, const Inputs& inputs) {
  request.set_network_id(network_id);
  Encode(scope.options, *request.mutable_options());
  OperandEncoder encoder(scope);
  for (const auto& [name, value] : inputs) encoder.EncodeNamed(name, value, *request.add_inputs());
  scope.session->FlushReleases(scope.deadline);
  return scope.Invoke(method, std::move(request));
}

}  // namespace opserve::client::internal
