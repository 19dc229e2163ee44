// Takes a gRPC call to its handler, and the handler's failure to the log.
#pragma once

#include <absl/functional/function_ref.h>

#include <functional>
#include <string_view>
#include <type_traits>

#include "proto/wire/status.h"
#include "server/rpc/call.h"
#include "server/rpc/interruption.h"

namespace opserve::rpc {

class Dispatcher {
 public:
  template <typename Request, typename Response>
  using Handler = std::type_identity_t<absl::Status (*)(Call&, const Request&, Response&)>;

  Dispatcher(const ServerState& server, std::function<void(const absl::Status&)> on_device_lost)
      : server_(server), on_device_lost_(std::move(on_device_lost)) {}

  absl::Status Serve(std::string_view method, Interruption interruption,
                     absl::FunctionRef<absl::Status(Call&)> handle) const;

  // Joins the request's session first.
  template <typename Request, typename Response>
  grpc::Status Unary(std::string_view method, const grpc::ServerContext& context,
                     const Request& request, Response& response,
                     Handler<Request, Response> handle) const {
    return wire::ToGrpc(Serve(method, InterruptionOf(context), [&](Call& call) {
      if constexpr (requires { request.session_id(); })
        RETURN_IF_ERROR(call.Join(request.session_id()));
      return handle(call, request, response);
    }));
  }

 private:
  ServerState server_;
  std::function<void(const absl::Status&)> on_device_lost_;
};

}  // namespace opserve::rpc
