#include "server/native/handlers.h"

namespace opserve::rpc {

absl::Status Handle(Call& call, const v1::CreateSessionRequest&,
                    v1::CreateSessionResponse& response) {
  const RequestContext& caller = call.request_context();
  ASSIGN_OR_RETURN(
      *response.mutable_session_id(),
      call.sessions().Create(caller.owner, std::chrono::steady_clock::now(), caller.client));
  response.set_lease_seconds(call.sessions().policy().lease.count());
  response.set_quota_bytes(call.sessions().policy().quota_bytes);
  return absl::OkStatus();
}

// Joining the session has renewed it.
absl::Status Handle(Call& call, const v1::RenewSessionRequest&, v1::RenewSessionResponse&) {
  return call.session().status();
}

absl::Status Handle(Call& call, const v1::DeleteSessionRequest& request,
                    v1::DeleteSessionResponse&) {
  return call.sessions().Delete(request.session_id(), call.request_context().owner);
}

}  // namespace opserve::rpc
