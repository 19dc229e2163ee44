// The connection to one server.
#pragma once

#include <memory>
#include <string>

#include "client/lib/bridge.h"
#include "client/lib/rpc.h"
#include "proto/opserve/v1/service.grpc.pb.h"

namespace opserve::client::internal {

using Stub = v1::OpService::Stub;

template <typename Request, typename Response, typename AnyStub = Stub>
using UnaryMethod = std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> (AnyStub::*)(
    grpc::ClientContext*, const Request&, grpc::CompletionQueue*);

// Copies share the connection. Thread-safe.
class Channel {
 public:
  explicit Channel(std::string address);

  Stub& stub() const { return *stub_; }
  const std::shared_ptr<grpc::ChannelInterface>& connection() const { return connection_; }

  // A failure that the server did not word itself gets a reason, and the server's address.
  absl::Status Translate(const grpc::Status& status) const;
  absl::Status TimedOut() const;

  // `method` may belong to any of the server's services.
  template <typename Request, typename Response, typename AnyStub>
  absl::StatusOr<Response> Invoke(UnaryMethod<Request, Response, AnyStub> method,
                                  const Request& request, Deadline deadline) const {
    Rpc<grpc::ClientAsyncResponseReader<Response>, Response> rpc(deadline);
    if constexpr (std::is_same_v<AnyStub, Stub>) {
      rpc->stream = (stub().*method)(&rpc->context, request, &rpc->queue);
    } else {
      rpc->stream = (AnyStub(connection_).*method)(&rpc->context, request, &rpc->queue);
    }
    RETURN_IF_ERROR(Translate(rpc.Finish(&rpc->response)));
    return std::move(rpc->response);
  }

 private:
  std::string address_;
  std::shared_ptr<grpc::ChannelInterface> connection_;
  std::shared_ptr<Stub> stub_;
};

}  // namespace opserve::client::internal
