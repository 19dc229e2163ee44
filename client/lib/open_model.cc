#include "client/lib/network_call.h"
#include "proto/opserve/models/v1/models.grpc.pb.h"

namespace opserve::client {

Network Client::OpenModel(const std::string& name, int64_t version,
                          const CallOptions& options) const {
  const internal::CallScope scope(session_, options);
  opserve::models::v1::OpenModelRequest open;
  open.set_name(internal::Utf8(name));
  open.set_version(version);
  const auto method = &opserve::models::v1::ModelService::Stub::AsyncOpenModel;
  return internal::NetworkWithId(scope, scope.Invoke(method, std::move(open)).network_id());
}

}  // namespace opserve::client
