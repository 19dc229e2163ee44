#include "server/inference/service.h"

#include "proto/wire/convert.h"
#include "proto/wire/status.h"
#include "server/inference/ordered_stream.h"
#include "server/log/log.h"
#include "server/quota/quota.h"
#include "server/serving/inference_server.h"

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
    {"LogSettings", "log settings"},
    {"TraceSetting", "trace settings"},
};

// A request of a stream, with its room among the bytes in flight, which its reply inherits.
struct StreamRequest {
  ModelInferRequest message;
  Exchange::Ticket ticket;
};

// Left to gRPC, an oversized reply would end a whole stream.
absl::Status CheckFits(const ModelInferResponse& response, size_t max_bytes) {
  constexpr size_t kStreamFields = 64;
  const size_t bytes = response.ByteSizeLong();
  if (bytes + kStreamFields <= max_bytes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded,
               "the reply has {} bytes, over gRPC's limit of {}; raise --max-bytes-in-flight, or "
               "use REST or shared memory",
               bytes, max_bytes);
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
      ASSIGN_OR_RETURN(response, service->Ask(name, request, exchange, exchange.interruption()));
      return absl::OkStatus();
    };
    return rpc::Unary<Request, Response>(
        name, handle, kIsProbe ? rpc::Admission::kProbe : rpc::Admission::kGuarded);
  }

  absl::Status ModelStreamInfer(Exchange& exchange) {
    if (exchange.Metadata("triton_grpc_error") == "true") return ServeUntilError(exchange);
    ServeSideBySide(exchange);
    return absl::OkStatus();
  }

 private:
  template <typename Request>
  auto Ask(std::string_view method, const Request& request, const Exchange& exchange,
           const Interruption& interruption)
      -> decltype(std::declval<serving::InferenceServer&>().Handle(request)) {
    constexpr bool kInfers = std::is_same_v<Request, ModelInferRequest>;
    LoggedRequest logged{method, "", exchange.Metadata("x-request-id"),
                         std::chrono::steady_clock::now()};
    if constexpr (requires { request.model_name(); }) logged.model = request.model_name();
    auto result = server_.Handle(request, interruption);
    if constexpr (kInfers) {
      if (!request.id().empty()) logged.id = request.id();
      if (result.ok()) {
        if (absl::Status fits = CheckFits(*result, max_reply_bytes_); !fits.ok())
          result = std::move(fits);
      }
    }
    if (kInfers || !result.ok()) LogRequest(logged, result.status());
    return result;
  }

  absl::StatusOr<ModelInferResponse> Infer(const StreamRequest& request, Exchange& exchange,
                                           const Interruption& interruption) {
    ASSIGN_OR_RETURN(auto response,
                     Ask("ModelStreamInfer", request.message, exchange, interruption));
    RETURN_IF_ERROR(
        exchange.ExpectReplyTo(request.ticket, static_cast<int64_t>(response.ByteSizeLong())));
    return response;
  }

  // One request at a time: a call cannot end with a status while another thread reads from it.
  absl::Status ServeUntilError(Exchange& exchange) {
    const Interruption interruption = exchange.interruption();
    while (true) {
      StreamRequest request;
      request.ticket = exchange.Await(request.message);
      if (request.ticket == nullptr) return absl::OkStatus();
      ASSIGN_OR_RETURN(auto response, Infer(request, exchange, interruption));
      exchange.Write(StreamReply(request.message, std::move(response)));
    }
  }

  void ServeSideBySide(Exchange& exchange) {
    // gRPC lets only a few threads poll one call at once.
    std::mutex mutex;
    Interruption shared = exchange.interruption();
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
             [&](const StreamRequest& request) {
               return StreamReply(request.message, Infer(request, exchange, shared));
             },
         .write = [&](const ModelStreamInferResponse& reply) { exchange.Write(reply); },
         .bytes_of = [](const StreamRequest& request) { return request.message.ByteSizeLong(); },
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
      {{"ModelStreamInfer", std::bind_front(&InferenceService::ModelStreamInfer, service)},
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
