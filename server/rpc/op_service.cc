#include "server/rpc/op_service.h"

#include <grpcpp/server_context.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <exception>

#include "proto/opserve/v1/service.grpc.pb.h"
#include "proto/wire/status.h"
#include "server/rpc/handlers.h"
#include "server/rpc/outbox.h"

namespace opserve::rpc {
namespace {

using grpc::ServerContext;
using Seconds = std::chrono::duration<double>;

constexpr int kMaxEntriesPerMessage = 1024;

// `limit` brings the call's own deadline forward, if it is positive.
Interruption InterruptionOf(const ServerContext& context, Seconds limit = {}) {
  constexpr Seconds kNoDeadline = std::chrono::years(1);
  Seconds left =
      std::min<Seconds>(context.deadline() - std::chrono::system_clock::now(), kNoDeadline);
  if (limit > Seconds::zero()) left = std::min(left, limit);
  using Clock = Interruption::Clock;
  const Clock::time_point start = Clock::now();
  // Asking gRPC polls its sockets, which takes some 60 microseconds: more than many a step.
  auto is_cancelled = [&context, asked = start, answer = false]() mutable {
    constexpr std::chrono::milliseconds kInterval{10};
    if (!answer && Clock::now() - asked >= kInterval) {
      answer = context.IsCancelled();
      asked = Clock::now();
    }
    return answer;
  };
  return {start + std::chrono::duration_cast<Clock::duration>(left), is_cancelled};
}

class OpService final : public v1::OpService::Service {
 public:
  OpService(const ServerState& server, std::function<void(const absl::Status&)> on_device_lost)
      : server_(server), on_device_lost_(std::move(on_device_lost)) {}

#define UNARY_METHOD(Name)                                                    \
  grpc::Status Name(ServerContext* context, const v1::Name##Request* request, \
                    v1::Name##Response* response) override {                  \
    return Unary(#Name, *context, *request, *response);                       \
  }
  UNARY_METHOD(GetServerInfo)
  UNARY_METHOD(ListOps)
  UNARY_METHOD(CreateSession)
  UNARY_METHOD(RenewSession)
  UNARY_METHOD(DeleteSession)
  UNARY_METHOD(CreateTensor)
  UNARY_METHOD(GetTensor)
  UNARY_METHOD(DeleteTensors)
  UNARY_METHOD(RunOp)
  UNARY_METHOD(ImportOnnx)
  UNARY_METHOD(CreateNetwork)
  UNARY_METHOD(GetNetwork)
  UNARY_METHOD(ListNetworks)
  UNARY_METHOD(DeleteNetwork)
  UNARY_METHOD(ExplainNetwork)
  UNARY_METHOD(RunNetwork)
#undef UNARY_METHOD

  grpc::Status UploadTensor(ServerContext* context,
                            grpc::ServerReader<v1::UploadTensorRequest>* reader,
                            v1::UploadTensorResponse* response) override {
    return wire::ToGrpc(Serve("UploadTensor", InterruptionOf(*context), [&](Call& call) {
      return Upload(call, [&](auto& message) { return reader->Read(&message); }, *response);
    }));
  }

  grpc::Status DownloadTensor(ServerContext* context, const v1::DownloadTensorRequest* request,
                              grpc::ServerWriter<v1::DownloadTensorResponse>* writer) override {
    return wire::ToGrpc(Serve("DownloadTensor", InterruptionOf(*context), [&](Call& call) {
      return Download(call, *request, [&](const auto& message) { return writer->Write(message); });
    }));
  }

  // Each entry is a call of its own, so an idle stream does not keep its session alive.
  grpc::Status RunOps(
      ServerContext* context,
      grpc::ServerReaderWriter<v1::RunOpsResponse, v1::RunOpsRequest>* stream) override {
    Outbox outbox([&](const v1::RunOpsResponse& response) { return stream->Write(response); });
    for (v1::RunOpsRequest request; stream->Read(&request);) {
      int left = request.entries_size();
      if (left > kMaxEntriesPerMessage) {
        return wire::ToGrpc(Error(Reason::kLimitExceeded,
                                  "a message holds {} ops, over the limit of {}", left,
                                  kMaxEntriesPerMessage));
      }
      for (const v1::RunOpsRequest::Entry& entry : request.entries()) {
        v1::RunOpsResponse::Outcome outcome;
        const absl::Status status =
            Serve("RunOps", InterruptionOf(*context, Seconds(entry.timeout_seconds())),
                  [&](Call& call) { return Handle(call, entry, *outcome.mutable_result()); });
        if (!status.ok()) *outcome.mutable_error() = wire::ToProto(status);
        const bool is_open =
            --left > 0 ? outbox.Post(std::move(outcome)) : outbox.Send(std::move(outcome));
        if (!is_open) return grpc::Status::OK;
      }
    }
    return grpc::Status::OK;
  }

 private:
  template <typename Request, typename Response>
  grpc::Status Unary(std::string_view method, const ServerContext& context, const Request& request,
                     Response& response) {
    return wire::ToGrpc(Serve(method, InterruptionOf(context), [&](Call& call) {
      if constexpr (requires { request.session_id(); })
        RETURN_IF_ERROR(call.Join(request.session_id()));
      return Handle(call, request, response);
    }));
  }

  absl::Status Serve(std::string_view method, Interruption interruption,
                     absl::FunctionRef<absl::Status(Call&)> handle) {
    absl::Status status;
    try {
      Call call(server_, std::move(interruption));
      status = handle(call);
    } catch (const std::bad_alloc&) {
      status = Error(Reason::kOutOfMemory, "the server ran out of memory");
    } catch (const std::exception& error) {
      status = Error(Reason::kInternal, "{}", error.what());
    }
    if (status.ok()) return status;
    // Quoted, since a message may hold what a caller sent.
    spdlog::log(absl::IsInternal(status) ? spdlog::level::err : spdlog::level::debug,
                "{} failed: {:?}", method, status.message());
    if (HasReason(status, Reason::kDeviceLost)) on_device_lost_(status);
    return status;
  }

  const ServerState server_;
  const std::function<void(const absl::Status&)> on_device_lost_;
};

}  // namespace

std::unique_ptr<grpc::Service> CreateOpService(
    const ServerState& server, std::function<void(const absl::Status&)> on_device_lost) {
  return std::make_unique<OpService>(server, std::move(on_device_lost));
}

}  // namespace opserve::rpc
