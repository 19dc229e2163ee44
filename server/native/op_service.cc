#include "server/native/op_service.h"

#include <absl/strings/numbers.h>

#include "proto/wire/status.h"
#include "server/native/dispatcher.h"
#include "server/native/handlers.h"
#include "server/native/outbox.h"

namespace opserve::rpc {
namespace {

constexpr int kMaxEntriesPerMessage = 1024;

absl::Status UploadTensor(const Dispatcher& dispatcher, Exchange& exchange) {
  v1::UploadTensorResponse response;
  RETURN_IF_ERROR(dispatcher.Serve("UploadTensor", exchange,
                                   [&](Call& call) { return Upload(call, exchange, response); }));
  return exchange.Reply(response);
}

absl::Status DownloadTensor(const Dispatcher& dispatcher, Exchange& exchange) {
  v1::DownloadTensorRequest request;
  RETURN_IF_ERROR(exchange.Receive(request));
  return dispatcher.Serve("DownloadTensor", exchange, [&](Call& call) {
    return Download(call, request, [&](const auto& message) { return exchange.Write(message); });
  });
}

// A client cannot repeat an op that later ones already follow, so it may ask the server to.
int MaxAttempts(const Exchange& exchange) {
  int attempts = 1;
  return absl::SimpleAtoi(exchange.Metadata("opserve-max-attempts"), &attempts) ? attempts : 1;
}

// Each entry is a call of its own, so an idle stream does not keep its session alive.
absl::Status RunOps(const Dispatcher& dispatcher, Exchange& exchange) {
  const int max_attempts = MaxAttempts(exchange);
  Outbox outbox([&](const v1::RunOpsResponse& response) { return exchange.Write(response); });
  while (true) {
    v1::RunOpsRequest request;  // Anew each time, so that an idle stream holds no memory.
    const Exchange::Ticket ticket = exchange.Await(request);
    if (ticket == nullptr) return absl::OkStatus();
    int left = request.entries_size();
    if (left > kMaxEntriesPerMessage) {
      return Error(Reason::kLimitExceeded, "a message holds {} ops, over the limit of {}", left,
                   kMaxEntriesPerMessage);
    }
    const auto reserve_reply = [&](int64_t bytes) { return exchange.ExpectReplyTo(ticket, bytes); };
    for (const v1::RunOpsRequest::Entry& entry : request.entries()) {
      v1::RunOpsResponse::Outcome outcome;
      const absl::Status status =
          dispatcher.Serve("RunOps", exchange.request_context(Seconds(entry.timeout_seconds())),
                           reserve_reply, [&](Call& call) {
                             return RunEntry(call, entry, max_attempts, *outcome.mutable_result());
                           });
      if (!status.ok()) *outcome.mutable_error() = wire::ToProto(status);
      const bool is_open =
          --left > 0 ? outbox.Post(std::move(outcome)) : outbox.Send(std::move(outcome));
      if (!is_open) return absl::OkStatus();
    }
  }
}

}  // namespace

Service CreateOpService(const ServerState& server,
                        std::function<void(const absl::Status&)> on_device_lost) {
  const Dispatcher dispatcher(server, std::move(on_device_lost));
#define UNARY(Name, ...) \
  dispatcher.Unary<v1::Name##Request, v1::Name##Response>(#Name, Handle __VA_OPT__(, ) __VA_ARGS__)
  return {"opserve.v1.OpService",
          {
              UNARY(GetServerInfo),
              UNARY(ListOps),
              UNARY(CreateSession),
              UNARY(RenewSession, Admission::kUpkeep),
              UNARY(DeleteSession, Admission::kUpkeep),
              UNARY(CreateTensor),
              UNARY(GetTensor),
              UNARY(DeleteTensors, Admission::kUpkeep),
              UNARY(InferOp),
              UNARY(RunOp),
              UNARY(ImportOnnx),
              UNARY(ImportMindir),
              UNARY(CreateNetwork),
              UNARY(GetNetwork),
              UNARY(ListNetworks),
              UNARY(DeleteNetwork, Admission::kUpkeep),
              UNARY(ExplainNetwork),
              UNARY(RunNetwork),
              {"UploadTensor", std::bind_front(UploadTensor, dispatcher)},
              {"DownloadTensor", std::bind_front(DownloadTensor, dispatcher)},
              {"RunOps", std::bind_front(RunOps, dispatcher)},
          }};
#undef UNARY
}

}  // namespace opserve::rpc
