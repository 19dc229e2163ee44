// The connection to one server.
#pragma once

#include <grpcpp/client_context.h>

#include <chrono>
#include <memory>
#include <string>

#include "client/lib/bridge.h"
#include "proto/opserve/v1/service.grpc.pb.h"

namespace opserve::client::internal {

using Clock = std::chrono::system_clock;  // The one that gRPC takes.
using Deadline = Clock::time_point;
using Stub = v1::OpService::Stub;

template <typename Request, typename Response>
using UnaryMethod = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

// Thread-safe.
class Channel {
 public:
  explicit Channel(std::string address);

  Stub& stub() const { return *stub_; }

  // A failure that the server did not word itself gets a reason, and the server's address.
  absl::Status Translate(const grpc::Status& status) const;
  absl::Status TimedOut() const;

  template <typename Request, typename Response>
  absl::StatusOr<Response> Invoke(UnaryMethod<Request, Response> method, const Request& request,
                                  Deadline deadline) const {
    grpc::ClientContext context;
    context.set_deadline(deadline);
    Response response;
    RETURN_IF_ERROR(Translate((stub().*method)(&context, request, &response)));
    return response;
  }

 private:
  const std::string address_;
  std::unique_ptr<Stub> stub_;
};

}  // namespace opserve::client::internal
