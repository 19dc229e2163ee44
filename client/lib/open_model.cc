#include "client/lib/handles.h"
#include "client/lib/messages.h"
#include "proto/opserve/models/v1/models.grpc.pb.h"

namespace opserve::client {

Network Client::OpenModel(const std::string& name, int64_t version,
                          const CallOptions& options) const {
  const internal::CallScope scope(session_, options);
  opserve::models::v1::OpenModelRequest open;
  open.set_name(internal::Utf8(name));
  open.set_version(version);
  v1::GetNetworkRequest get;
  get.set_network_id(
      scope.Invoke(&opserve::models::v1::ModelService::Stub::AsyncOpenModel, std::move(open))
          .network_id());
  return internal::Access::Wrap(std::make_shared<internal::NetworkState>(
      session_, scope.Invoke(&internal::Stub::AsyncGetNetwork, std::move(get)).network()));
}

}  // namespace opserve::client
