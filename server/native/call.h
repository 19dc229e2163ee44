// What every handler works with: the server's parts, and one request's view of them.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "kernels/engine/engine.h"
#include "server/access/transport_limits.h"
#include "server/native/sessions/session_table.h"

namespace opserve::rpc {

struct ServerState {
  Device& host;
  Engine& engine;
  SessionTable& sessions;
  const access::TransportLimits& transport_limits;
  const Quota& bytes_in_flight;
};

class Call {
 public:
  using ReserveReply = std::function<absl::Status(int64_t bytes)>;

  Call(const ServerState& server, RequestContext request_context, ReserveReply reserve_reply)
      : server_(server),
        request_context_(std::move(request_context)),
        reserve_reply_(std::move(reserve_reply)) {}

  Device& host() const { return server_.host; }
  Engine& engine() const { return server_.engine; }
  SessionTable& sessions() const { return server_.sessions; }
  const access::TransportLimits& transport_limits() const { return server_.transport_limits; }
  const Quota& bytes_in_flight() const { return server_.bytes_in_flight; }
  const RequestContext& request_context() const { return request_context_; }

  // Enters a session, which renews its lease and keeps it alive until the call ends. An empty
  // id enters none.
  absl::Status Join(const std::string& session_id);
  // The session that was joined. An error if none was.
  absl::StatusOr<Session*> session() const;

  // To be called before tensors of this size in all are copied into the reply.
  absl::Status ExpectReply(int64_t bytes) const { return reserve_reply_(bytes); }

 private:
  ServerState server_;
  RequestContext request_context_;
  ReserveReply reserve_reply_;
  std::shared_ptr<Session> session_;
};

}  // namespace opserve::rpc
