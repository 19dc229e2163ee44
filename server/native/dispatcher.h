// Takes a gRPC call to its handler, and the handler's failure to the log.
#pragma once

#include <absl/functional/function_ref.h>

#include <functional>
#include <string_view>
#include <type_traits>

#include "server/native/call.h"
#include "server/transport/grpc/service.h"

namespace opserve::rpc {

class Dispatcher {
 public:
  template <typename Request, typename Response>
  using Handler = std::type_identity_t<absl::Status (*)(Call&, const Request&, Response&)>;

  Dispatcher(const ServerState& server, std::function<void(const absl::Status&)> on_device_lost)
      : server_(server), on_device_lost_(std::move(on_device_lost)) {}

  absl::Status Serve(std::string_view method, RequestContext request_context,
                     Call::ReserveReply reserve_reply,
                     absl::FunctionRef<absl::Status(Call&)> handle) const;
  // For a handler that has the whole exchange.
  absl::Status Serve(std::string_view method, Exchange& exchange,
                     absl::FunctionRef<absl::Status(Call&)> handle) const {
    return Serve(method, exchange.request_context(),
                 std::bind_front(&Exchange::ExpectReply, &exchange), handle);
  }

  // A method that joins the request's session first. It has a copy of this dispatcher.
  template <typename Request, typename Response>
  Method Unary(const char* name, Handler<Request, Response> handle,
               Admission admission = Admission::kGuarded) const {
    return rpc::Unary<Request, Response>(
        name,
        [*this, name, handle](Exchange& exchange, const Request& request, Response& response) {
          return Serve(name, exchange, [&](Call& call) {
            if constexpr (requires { request.session_id(); })
              RETURN_IF_ERROR(call.Join(request.session_id()));
            return handle(call, request, response);
          });
        },
        admission);
  }

 private:
  ServerState server_;
  std::function<void(const absl::Status&)> on_device_lost_;
};

}  // namespace opserve::rpc
