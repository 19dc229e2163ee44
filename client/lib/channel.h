// The connection to one server.
#pragma once

#include <grpcpp/security/credentials.h>

#include <memory>
#include <string>

#include "client/lib/address.h"
#include "client/lib/bridge.h"
#include "client/lib/rpc.h"
#include "opserve/options.h"
#include "proto/opserve/v1/service.grpc.pb.h"

namespace opserve::client::internal {

using Stub = v1::OpService::Stub;

template <typename Request, typename Response, typename AnyStub = Stub>
using UnaryMethod = std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> (AnyStub::*)(
    grpc::ClientContext*, const Request&, grpc::CompletionQueue*);

// Credentials, with their files read.
struct Security {
  explicit Security(const Credentials& credentials);

  bool uses_tls;
  std::string server_name;
  std::string token;
  std::shared_ptr<grpc::ChannelCredentials> transport;
};

// Copies share the connection. Thread-safe.
class Channel {
 public:
  enum class Use {
    kSession,    // Its calls share a header, by which a proxy can keep them on one replica.
    kStateless,  // It gives up sooner on connecting, since another replica can answer.
  };

  Channel(const Address& address, Security security, Use use);

  Stub& stub() const { return *stub_; }
  const std::shared_ptr<grpc::ChannelInterface>& connection() const { return connection_; }

  // Every call needs this before it starts.
  void AddHeaders(grpc::ClientContext& context) const;

  // A failure that the server did not word itself gets a reason, and the server's address.
  absl::Status Translate(const grpc::Status& status) const;
  absl::Status TimedOut() const;

  // One attempt. `method` may belong to any of the server's services.
  template <typename Request, typename Response, typename AnyStub>
  absl::StatusOr<Response> Invoke(UnaryMethod<Request, Response, AnyStub> method,
                                  const Request& request, Deadline deadline) const {
    Rpc<grpc::ClientAsyncResponseReader<Response>, Response> rpc(deadline);
    AddHeaders(rpc->context);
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
  Security security_;
  std::string affinity_;
  std::shared_ptr<grpc::ChannelInterface> connection_;
  std::shared_ptr<Stub> stub_;
};

}  // namespace opserve::client::internal
