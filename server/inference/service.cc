#include "server/inference/service.h"

#include <grpcpp/server_context.h>

#include "proto/inference/service.grpc.pb.h"
#include "proto/wire/convert.h"
#include "proto/wire/status.h"
#include "server/inference/ordered_stream.h"
#include "server/log/log.h"
#include "server/rpc/interruption.h"
#include "server/serving/inference_server.h"

namespace opserve {
namespace {

using grpc::ServerContext;
using inference::ModelInferRequest;
using inference::ModelInferResponse;
using inference::ModelStreamInferResponse;
using Stream = grpc::ServerReaderWriter<ModelStreamInferResponse, ModelInferRequest>;

constexpr size_t kMaxRequestsOfAStream = 128;

std::string_view Metadata(const ServerContext& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

// Left to gRPC, an oversized reply would end a whole stream.
absl::Status CheckFits(const ModelInferResponse& response) {
  constexpr size_t kStreamFields = 64;
  const size_t bytes = response.ByteSizeLong();
  if (bytes + kStreamFields <= wire::kMaxMessageBytes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded,
               "the reply has {} bytes, over gRPC's limit of {}; use REST or shared memory", bytes,
               wire::kMaxMessageBytes);
}

ModelStreamInferResponse StreamReply(const ModelInferRequest& request,
                                     absl::StatusOr<ModelInferResponse> result) {
  ModelStreamInferResponse reply;
  ModelInferResponse& response = *reply.mutable_infer_response();
  if (result.ok()) {
    response = *std::move(result);
  } else {
    reply.set_error_message(wire::ToProto(result.status()).message());
    response.set_id(request.id());
  }
  (*response.mutable_parameters())["triton_final_response"].set_bool_param(true);
  return reply;
}

class InferenceService final : public inference::GRPCInferenceService::Service {
 public:
  explicit InferenceService(serving::InferenceServer& server) : server_(server) {}

#define UNARY_METHOD(Name)                                                                       \
  grpc::Status Name(ServerContext* context, const inference::Name##Request* request,             \
                    inference::Name##Response* response) override {                              \
    auto result =                                                                                \
        Ask(#Name, *request, Metadata(*context, "x-request-id"), rpc::InterruptionOf(*context)); \
    if (!result.ok()) return wire::ToGrpc(result.status());                                      \
    *response = *std::move(result);                                                              \
    return grpc::Status::OK;                                                                     \
  }
  OPSERVE_INFERENCE_METHODS(UNARY_METHOD)
#undef UNARY_METHOD

  grpc::Status ModelStreamInfer(ServerContext* context, Stream* stream) override {
    const bool errors_end_it = Metadata(*context, "triton_grpc_error") == "true";
    const std::string_view call_id = Metadata(*context, "x-request-id");
    const Interruption interruption = rpc::InterruptionOf(*context);
    if (errors_end_it) return wire::ToGrpc(ServeUntilError(*stream, call_id, interruption));
    ServeSideBySide(*stream, call_id, interruption);
    return grpc::Status::OK;
  }

 private:
  // `call_id` stands in for the id of a request that has none.
  template <typename Request>
  auto Ask(std::string_view method, const Request& request, std::string_view call_id,
           const Interruption& interruption)
      -> decltype(std::declval<serving::InferenceServer&>().Handle(request)) {
    constexpr bool kInfers = std::is_same_v<Request, ModelInferRequest>;
    LoggedRequest logged{method, "", call_id, std::chrono::steady_clock::now()};
    if constexpr (requires { request.model_name(); }) logged.model = request.model_name();
    auto result = server_.Handle(request, interruption);
    if constexpr (kInfers) {
      if (!request.id().empty()) logged.id = request.id();
      if (result.ok()) {
        if (absl::Status fits = CheckFits(*result); !fits.ok()) result = std::move(fits);
      }
    }
    if (kInfers || !result.ok()) LogRequest(logged, result.status());
    return result;
  }

  // One request at a time: a call cannot end with a status while another thread reads from it.
  absl::Status ServeUntilError(Stream& stream, std::string_view call_id,
                               const Interruption& interruption) {
    for (ModelInferRequest request; stream.Read(&request);) {
      ASSIGN_OR_RETURN(auto response, Ask("ModelStreamInfer", request, call_id, interruption));
      stream.Write(StreamReply(request, std::move(response)));
    }
    return absl::OkStatus();
  }

  void ServeSideBySide(Stream& stream, std::string_view call_id, const Interruption& interruption) {
    // gRPC lets only a few threads poll one call at once.
    std::mutex mutex;
    const Interruption shared{interruption.deadline, [&] {
                                const std::lock_guard lock(mutex);
                                return interruption.is_cancelled();
                              }};
    OrderedStream<ModelInferRequest, ModelStreamInferResponse>::Serve(
        {.read = [&](ModelInferRequest& request) { return stream.Read(&request); },
         .handle =
             [&](const ModelInferRequest& request) {
               return StreamReply(request, Ask("ModelStreamInfer", request, call_id, shared));
             },
         .write = [&](const ModelStreamInferResponse& reply) { stream.Write(reply); },
         .bytes_of = &ModelInferRequest::ByteSizeLong},
        {.requests = kMaxRequestsOfAStream, .bytes = wire::kMaxMessageBytes});
  }

  serving::InferenceServer& server_;
};

}  // namespace

std::unique_ptr<grpc::Service> CreateInferenceService(serving::InferenceServer& server) {
  return std::make_unique<InferenceService>(server);
}

}  // namespace opserve
