#include "server/inference/grpc/service.h"

#include "proto/wire/convert.h"
#include "proto/wire/status.h"
#include "server/inference/core/inference_server.h"
#include "server/inference/core/response.h"
#include "server/inference/grpc/ordered_stream.h"
#include "server/log/log.h"
#include "server/quota/quota.h"

namespace opserve {
namespace {

using inference::ModelInferRequest;
using inference::ModelInferResponse;
using inference::ModelStreamInferResponse;
using rpc::Exchange;

constexpr size_t kMaxRequestsOfAStream = 128;

constexpr std::pair<const char*, const char*> kAbsentMethods[] = {
    {"CudaSharedMemoryRegister", "CUDA shared memory"},
    {"CudaSharedMemoryStatus", "CUDA shared memory"},
};

// A request of a stream, with its reservation of the bytes in flight, which its reply inherits.
struct StreamRequest {
  ModelInferRequest message;
  Exchange::Ticket ticket;
};

// At least what the message will have, also within a stream's.
int64_t WireBytes(const serving::Response& response, const std::string& id) {
  constexpr int64_t kFieldBytes = 6, kStreamFields = 64;
  return static_cast<int64_t>(response.head.ByteSizeLong() + id.size()) +
         response.contents_bytes() + kFieldBytes * (std::ssize(response.contents) + 1) +
         kStreamFields;
}

// Left to gRPC, an oversized reply would end a whole stream.
absl::Status CheckFits(int64_t bytes, int64_t max_bytes) {
  if (bytes <= max_bytes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded,
               "the reply has {} bytes, over gRPC's limit of {}; raise --max-bytes-in-flight, or "
               "use REST or shared memory",
               bytes, max_bytes);
}

ModelStreamInferResponse StreamReply(ModelInferRequest& request,
                                     absl::StatusOr<ModelInferResponse> result) {
  ModelStreamInferResponse reply;
  ModelInferResponse& response = *reply.mutable_infer_response();
  if (result.ok()) {
    response = *std::move(result);
  } else {
    reply.set_error_message(wire::ToProto(result.status()).message());
    response.set_id(std::move(*request.mutable_id()));
  }
  (*response.mutable_parameters())["triton_final_response"].set_bool_param(true);
  return reply;
}

LoggedRequest StartLog(std::string_view method, const Exchange& exchange) {
  return {method, "", exchange.Metadata("x-request-id"), std::chrono::steady_clock::now()};
}

class InferenceService {
 public:
  InferenceService(serving::InferenceServer& server, const access::TransportLimits& limits)
      : server_(server),
        max_reply_bytes_(limits.max_inference_bytes()),
        helpers_(limits.max_calls, "threads", "--max-calls") {}

  template <typename Request, typename Response>
  static rpc::Method Unary(const std::shared_ptr<InferenceService>& service, const char* name) {
    constexpr bool kIsProbe = std::is_same_v<Request, inference::ServerLiveRequest> ||
                              std::is_same_v<Request, inference::ServerReadyRequest>;
    const auto handle = [service, name](Exchange& exchange, const Request& request,
                                        Response& response) -> absl::Status {
      ASSIGN_OR_RETURN(response, service->Ask(name, request, exchange));
      return absl::OkStatus();
    };
    using enum rpc::Admission;
    return rpc::Unary<Request, Response>(name, handle,
                                         kIsProbe                            ? kProbe
                                         : serving::kIsForInference<Request> ? kInference
                                                                             : kGuarded);
  }

  absl::Status ModelInfer(Exchange& exchange) {
    ModelInferRequest request;
    RETURN_IF_ERROR(exchange.Receive(request));
    ASSIGN_OR_RETURN(const auto reply,
                     Infer("ModelInfer", request, exchange, exchange.request_context(),
                           [&](int64_t bytes) { return exchange.ExpectReply(bytes); }));
    return exchange.Reply(reply);
  }

  absl::Status ModelStreamInfer(Exchange& exchange) {
    if (exchange.Metadata("triton_grpc_error") == "true") return ServeUntilError(exchange);
    ServeSideBySide(exchange);
    return absl::OkStatus();
  }

 private:
  template <typename Request>
  auto Ask(std::string_view method, const Request& request, const Exchange& exchange)
      -> decltype(std::declval<serving::InferenceServer&>().Handle(request)) {
    LoggedRequest logged = StartLog(method, exchange);
    if constexpr (requires { request.model_name(); }) logged.model = request.model_name();
    auto result = server_.Handle(request, exchange.request_context());
    if (!result.ok()) LogRequest(logged, result.status());
    return result;
  }

  // The reply is counted by `expect_reply` before it is built, and takes over the request's id.
  absl::StatusOr<ModelInferResponse> Infer(std::string_view method, ModelInferRequest& request,
                                           const Exchange& exchange,
                                           const RequestContext& request_context,
                                           absl::FunctionRef<absl::Status(int64_t)> expect_reply) {
    LoggedRequest logged = StartLog(method, exchange);
    ModelInferResponse reply;
    const absl::Status status =
        server_.Infer(request, {}, request_context,
                      [&](serving::Response response) -> absl::Status {
                        const int64_t bytes = WireBytes(response, request.id());
                        RETURN_IF_ERROR(CheckFits(bytes, max_reply_bytes_));
                        RETURN_IF_ERROR(expect_reply(bytes));
                        ASSIGN_OR_RETURN(reply, serving::ToMessage(std::move(response)));
                        return absl::OkStatus();
                      },
                      {exchange.Metadata("traceparent"), exchange.Metadata("tracestate")});
    logged.model = request.model_name();
    if (!request.id().empty()) logged.id = request.id();
    LogRequest(logged, status);
    RETURN_IF_ERROR(status);
    reply.set_id(std::move(*request.mutable_id()));
    return reply;
  }

  absl::StatusOr<ModelInferResponse> Infer(StreamRequest& request, Exchange& exchange,
                                           const RequestContext& request_context) {
    return Infer("ModelStreamInfer", request.message, exchange, request_context,
                 [&](int64_t bytes) { return exchange.ExpectReplyTo(request.ticket, bytes); });
  }

  // One request at a time: a call cannot end with a status while another thread reads from it.
  absl::Status ServeUntilError(Exchange& exchange) {
    const RequestContext request_context = exchange.request_context();
    while (true) {
      StreamRequest request;
      request.ticket = exchange.Await(request.message);
      if (request.ticket == nullptr) return absl::OkStatus();
      ASSIGN_OR_RETURN(auto response, Infer(request, exchange, request_context));
      exchange.Write(StreamReply(request.message, std::move(response)));
    }
  }

  void ServeSideBySide(Exchange& exchange) {
    // gRPC lets only a few threads poll one call at once.
    std::mutex mutex;
    RequestContext shared = exchange.request_context();
    shared.is_cancelled = [&mutex, is_cancelled = shared.is_cancelled] {
      const std::lock_guard lock(mutex);
      return is_cancelled();
    };
    Quota::Reservation helpers(helpers_, shared.owner);
    OrderedStream<StreamRequest, ModelStreamInferResponse>::Serve(
        {.read =
             [&](StreamRequest& request) {
               request.ticket = exchange.Await(request.message);
               return request.ticket != nullptr;
             },
         .handle =
             [&](StreamRequest& request) {
               return StreamReply(request.message, Infer(request, exchange, shared));
             },
         .write = [&](const ModelStreamInferResponse& reply) { exchange.Write(reply); },
         .bytes_of = [](const StreamRequest& request) { return request.message.ByteSizeLong(); },
         .lane_of =
             [&](const StreamRequest& request) { return server_.SequenceOf(request.message); },
         .may_have_helpers =
             [&](size_t count) { return helpers.GrowTo(static_cast<int64_t>(count)).ok(); }},
        {.requests = kMaxRequestsOfAStream, .bytes = wire::kMaxMessageBytes});
  }

  serving::InferenceServer& server_;
  const int max_reply_bytes_;
  Quota helpers_;
};

}  // namespace

rpc::Service CreateInferenceService(serving::InferenceServer& server,
                                    const access::TransportLimits& limits) {
  const auto service = std::make_shared<InferenceService>(server, limits);
#define UNARY(Name) \
  InferenceService::Unary<inference::Name##Request, inference::Name##Response>(service, #Name),
  rpc::Service result{
      "inference.GRPCInferenceService",
      {{"ModelInfer", std::bind_front(&InferenceService::ModelInfer, service),
        rpc::Admission::kInference},
       {"ModelStreamInfer", std::bind_front(&InferenceService::ModelStreamInfer, service),
        rpc::Admission::kInference},
       OPSERVE_INFERENCE_METHODS(UNARY)},
      /*is_inference=*/true};
#undef UNARY
  for (const auto& [method, feature] : kAbsentMethods) {
    result.methods.push_back(rpc::Unsupported(
        method, fmt::format("{} is not supported: opserve has no {}", method, feature)));
  }
  return result;
}

}  // namespace opserve
