#include "server/native/call.h"

namespace opserve::rpc {

absl::Status Call::Join(const std::string& session_id) {
  if (session_id.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(session_, sessions().Find(session_id, request_context_.owner,
                                             std::chrono::steady_clock::now()));
  return absl::OkStatus();
}

absl::StatusOr<Session*> Call::session() const {
  if (session_ != nullptr) return session_.get();
  return Error(Reason::kInvalidRequest, "resident tensors and networks need a session_id");
}

}  // namespace opserve::rpc
