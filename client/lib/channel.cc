#include "client/lib/channel.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "proto/wire/convert.h"
#include "proto/wire/status.h"

namespace opserve::client::internal {

Channel::Channel(std::string address) : address_(std::move(address)) {
  if (address_.empty()) Throw(Reason::kInvalidRequest, "the server's address is empty");
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(wire::kMaxMessageBytes);
  arguments.SetMaxSendMessageSize(wire::kMaxMessageBytes);
  // Otherwise a new client inherits the reconnection delay of an earlier one that failed.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  connection_ = grpc::CreateCustomChannel(address_, grpc::InsecureChannelCredentials(), arguments);
  stub_ = v1::OpService::NewStub(connection_);
}

absl::Status Channel::Translate(const grpc::Status& status) const {
  absl::Status result = wire::FromGrpc(status);
  if (result.ok() || Details(result).contains("reason")) return result;
  if (absl::IsDeadlineExceeded(result)) return TimedOut();
  if (absl::IsUnavailable(result)) {
    return WithDetail(WithContext(result, "cannot reach the server at " + address_), "reason",
                      "SERVER_UNREACHABLE");
  }
  return WithContext(result, "the call to " + address_ + " failed");
}

absl::Status Channel::TimedOut() const {
  return opserve::Error(Reason::kDeadlineExceeded,
                        "the server at {} did not answer before the deadline", address_);
}

}  // namespace opserve::client::internal
