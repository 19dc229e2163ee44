#include "server/rpc/op_service.h"

#include <grpcpp/server_context.h>

#include "proto/opserve/v1/service.grpc.pb.h"
#include "proto/wire/status.h"
#include "server/rpc/dispatcher.h"
#include "server/rpc/handlers.h"
#include "server/rpc/interruption.h"
#include "server/rpc/outbox.h"

namespace opserve::rpc {
namespace {

using grpc::ServerContext;

constexpr int kMaxEntriesPerMessage = 1024;

class OpService final : public v1::OpService::Service {
 public:
  OpService(const ServerState& server, std::function<void(const absl::Status&)> on_device_lost)
      : dispatcher_(server, std::move(on_device_lost)) {}

#define UNARY_METHOD(Name)                                                    \
  grpc::Status Name(ServerContext* context, const v1::Name##Request* request, \
                    v1::Name##Response* response) override {                  \
    return dispatcher_.Unary(#Name, *context, *request, *response, Handle);   \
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
    return wire::ToGrpc(
        dispatcher_.Serve("UploadTensor", InterruptionOf(*context), [&](Call& call) {
          return Upload(call, [&](auto& message) { return reader->Read(&message); }, *response);
        }));
  }

  grpc::Status DownloadTensor(ServerContext* context, const v1::DownloadTensorRequest* request,
                              grpc::ServerWriter<v1::DownloadTensorResponse>* writer) override {
    return wire::ToGrpc(
        dispatcher_.Serve("DownloadTensor", InterruptionOf(*context), [&](Call& call) {
          return Download(call, *request,
                          [&](const auto& message) { return writer->Write(message); });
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
        const absl::Status status = dispatcher_.Serve(
            "RunOps", InterruptionOf(*context, Seconds(entry.timeout_seconds())),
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
  const Dispatcher dispatcher_;
};

}  // namespace

std::unique_ptr<grpc::Service> CreateOpService(
    const ServerState& server, std::function<void(const absl::Status&)> on_device_lost) {
  return std::make_unique<OpService>(server, std::move(on_device_lost));
}

}  // namespace opserve::rpc
