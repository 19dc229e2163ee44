#include "server/inference/rest/rest.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "server/access/policy.h"
#include "server/inference/core/inference_server.h"
#include "server/inference/rest/infer_codec.h"
#include "server/inference/rest/settings_codec.h"
#include "server/log/log.h"
#include "server/transport/http/json_document.h"

namespace opserve::http {
namespace {

using Outcome = absl::StatusOr<Response>;

constexpr std::string_view kBody = "the request";

// One request, with what its path names.
struct Exchange {
  serving::InferenceServer& server;
  Request request;
  std::string name, version;
  std::string request_id;

  RequestContext request_context() const {
    return {.is_cancelled = request.is_abandoned,
            .client = std::string(request.owner.empty() ? request.peer : request.owner),
            .owner = std::string(request.owner)};
  }

  template <typename Message>
  auto Ask(const Message& message) const -> decltype(server.Handle(message)) {
    if (!serving::kIsForInference<Message>) RETURN_IF_ERROR(request.may_do_all);
    return server.Handle(message, request_context());
  }

  template <typename Message>
  auto AskAboutModel() const {
    Message message;
    message.set_name(name);
    message.set_version(version);
    return Ask(message);
  }
};

// For a failure to count a reply, by when the request has run.
absl::Status AboutReply(const absl::Status& status) {
  return HasReason(status, Reason::kQueueFull) ? access::ReplyDropped(status) : status;
}

Response Reply(const Json& body, bool is_true = true) {
  return {.status = is_true ? 200 : 400, .body = Dump(body)};
}

// Charges the tree and its text first.
absl::StatusOr<Json> ChargedJson(const google::protobuf::Message& message, Exchange& exchange) {
  constexpr int64_t kExpansion = 16;  // A field of 8 bytes becomes a node with its name.
  RETURN_IF_ERROR(AboutReply(
      exchange.request.account.Charge(static_cast<int64_t>(message.SpaceUsedLong()) * kExpansion)));
  return ToJson(message);
}

template <typename Message>
Outcome Reply(const absl::StatusOr<Message>& message, Exchange& exchange) {
  RETURN_IF_ERROR(message.status());
  ASSIGN_OR_RETURN(const Json body, ChargedJson(*message, exchange));
  return Reply(body);
}

Outcome Live(Exchange& exchange) {
  ASSIGN_OR_RETURN(const auto response, exchange.Ask(inference::ServerLiveRequest()));
  return Reply(ToJson(response), response.live());
}

Outcome Ready(Exchange& exchange) {
  ASSIGN_OR_RETURN(const auto response, exchange.Ask(inference::ServerReadyRequest()));
  return Reply(ToJson(response), response.ready());
}

Outcome ServerMetadata(Exchange& exchange) {
  return Reply(exchange.Ask(inference::ServerMetadataRequest()), exchange);
}

Outcome ModelReady(Exchange& exchange) {
  ASSIGN_OR_RETURN(const auto response, exchange.AskAboutModel<inference::ModelReadyRequest>());
  return Reply({{"name", exchange.name}, {"ready", response.ready()}}, response.ready());
}

Outcome ModelMetadata(Exchange& exchange) {
  return Reply(exchange.AskAboutModel<inference::ModelMetadataRequest>(), exchange);
}

Outcome ModelConfig(Exchange& exchange) {
  ASSIGN_OR_RETURN(const auto response, exchange.AskAboutModel<inference::ModelConfigRequest>());
  ASSIGN_OR_RETURN(const Json config, ChargedJson(response.config(), exchange));
  return Reply(config);
}

Outcome Statistics(Exchange& exchange) {
  return Reply(exchange.AskAboutModel<inference::ModelStatisticsRequest>(), exchange);
}

absl::Status ReadInferBody(Exchange& exchange, InferRequest& request) {
  const std::string body = std::move(exchange.request.body);  // Freed before the request waits.
  Account& account = exchange.request.account;
  const absl::Cleanup refund = [&] { account.Refund(std::ssize(body)); };
  const std::string header = exchange.request.header(kJsonLengthHeader);
  size_t json_length = body.size();
  if (!header.empty() && (!absl::SimpleAtoi(header, &json_length) || json_length > body.size())) {
    return Error(Reason::kInvalidRequest, "{} must be from 0 to the body's {} bytes, got {:?}",
                 kJsonLengthHeader, body.size(), header);
  }
  if (header.empty() || json_length > 0) {
    const std::string_view bytes = body;
    return ReadInferRequest(bytes.substr(0, json_length), bytes.substr(json_length), account,
                            request);
  }
  ASSIGN_OR_RETURN(const auto model, exchange.AskAboutModel<inference::ModelConfigRequest>());
  return ReadRawInferRequest(body, model.config(), account.host(), request);
}

Outcome Infer(Exchange& exchange) {
  InferRequest request;
  request.message.set_model_name(exchange.name);
  request.message.set_model_version(exchange.version);
  const absl::Status status = ReadInferBody(exchange, request);
  exchange.request_id = request.message.id();
  RETURN_IF_ERROR(status);
  const std::string traceparent = exchange.request.header("traceparent");
  const std::string tracestate = exchange.request.header("tracestate");
  Outcome reply;
  RETURN_IF_ERROR(exchange.server.Infer(
      request.message, std::move(request.raw_inputs), exchange.request_context(),
      [&](serving::Response response) {
        reply = WriteInferResponse(std::move(response), request, exchange.request.account);
        return AboutReply(reply.status());
      },
      {traceparent, tracestate}));
  return reply;
}

Outcome Index(Exchange& exchange) {
  ASSIGN_OR_RETURN(const Document body,
                   ParseObject(exchange.request.body, exchange.request.account));
  ASSIGN_OR_RETURN(const bool only_ready, BoolMember(body.root, "ready", kBody));
  inference::RepositoryIndexRequest request;
  request.set_ready(only_ready);
  ASSIGN_OR_RETURN(const auto response, exchange.Ask(request));
  ASSIGN_OR_RETURN(const Json index, ChargedJson(response, exchange));
  return Reply(Member(index, "models"));
}

// `text` is the excerpt of a string. `copies` grows by what is made of it.
absl::Status ReadFile(const std::string& name, std::string_view text, Device::Reservation& copies,
                      std::string& bytes) {
  const bool has_escapes = absl::StrContains(text, '\\');
  RETURN_IF_ERROR(copies.GrowTo(copies.bytes() + std::ssize(text) * (has_escapes ? 2 : 1)));
  const std::optional<std::string> plain = has_escapes ? Unescape(text) : std::nullopt;
  if (absl::Base64Unescape(plain ? *plain : text, &bytes)) return absl::OkStatus();
  return Mismatch(fmt::format("parameter {:?}", name), "base64", text.substr(0, 60));
}

absl::Status ReadParameter(const std::string& name, const Json& value, const Document& body,
                           Device::Reservation& copies,
                           inference::ModelRepositoryParameter& parameter) {
  if (name.starts_with("file:")) {
    const auto file = body.excerpts.find(&value);
    if (!value.is_string() || file == body.excerpts.end()) {
      return Mismatch(fmt::format("parameter {:?}", name), "base64", value);
    }
    RETURN_IF_ERROR(ReadFile(name, file->second.text, copies, *parameter.mutable_bytes_param()));
  } else if (value.is_boolean()) {
    parameter.set_bool_param(value.get<bool>());
  } else if (value.is_number_integer()) {
    parameter.set_int64_param(value.get<int64_t>());
  } else if (value.is_string()) {
    parameter.set_string_param(value.get<std::string>());
  } else {
    return Mismatch(fmt::format("parameter {:?}", name), "a string, an integer, true or false",
                    value);
  }
  return absl::OkStatus();
}

// It frees the body, whose charge then stands for the files, which are smaller.
template <typename Message>
absl::Status ReadParameters(Exchange& exchange, Message& request) {
  Account& account = exchange.request.account;
  Device::Reservation copies(account.host());
  const std::string text = std::move(exchange.request.body);
  ASSIGN_OR_RETURN(const Document body, ParseObject(text, account, Bulk::kFiles));
  ASSIGN_OR_RETURN(const Json* parameters, ObjectMember(body.root, "parameters", kBody));
  for (const auto& [name, value] : parameters->items()) {
    RETURN_IF_ERROR(
        ReadParameter(name, value, body, copies, (*request.mutable_parameters())[name]));
  }
  return absl::OkStatus();
}

template <typename Message>
Outcome LoadOrUnload(Exchange& exchange) {
  RETURN_IF_ERROR(exchange.request.may_do_all);  // Before any files are decoded.
  Message request;
  request.set_model_name(exchange.name);
  RETURN_IF_ERROR(ReadParameters(exchange, request));
  RETURN_IF_ERROR(exchange.Ask(request).status());
  return Reply(Json::object());
}

Outcome RegionStatus(Exchange& exchange) {
  inference::SystemSharedMemoryStatusRequest request;
  request.set_name(exchange.name);
  ASSIGN_OR_RETURN(const auto response, exchange.Ask(request));
  Json regions = Json::array();
  for (const auto& [name, region] : response.regions()) {
    ASSIGN_OR_RETURN(regions.emplace_back(), ChargedJson(region, exchange));
  }
  return Reply(regions);
}

Outcome RegisterRegion(Exchange& exchange) {
  ASSIGN_OR_RETURN(const Document document,
                   ParseObject(exchange.request.body, exchange.request.account));
  const Json& body = document.root;
  inference::SystemSharedMemoryRegisterRequest request;
  request.set_name(exchange.name);
  ASSIGN_OR_RETURN(*request.mutable_key(), StringMember(body, "key", kBody));
  ASSIGN_OR_RETURN(const uint64_t offset, SizeMember(body, "offset", kBody));
  ASSIGN_OR_RETURN(const uint64_t byte_size, SizeMember(body, "byte_size", kBody));
  request.set_offset(offset);
  request.set_byte_size(byte_size);
  return Reply(exchange.Ask(request), exchange);
}

template <typename Message>
Outcome Unregister(Exchange& exchange) {
  Message request;
  request.set_name(exchange.name);
  return Reply(exchange.Ask(request), exchange);
}

Outcome NoCudaRegions(Exchange&) { return Reply(Json::array()); }

Outcome Unsupported(Exchange& exchange) {
  return Error(Reason::kUnsupported, "{:?} is not supported: opserve has no CUDA shared memory",
               exchange.request.path);
}

template <typename Message>
Outcome Settings(Exchange& exchange) {
  Message request;
  if constexpr (requires { request.model_name(); }) request.set_model_name(exchange.name);
  ASSIGN_OR_RETURN(const Document body,
                   ParseObject(exchange.request.body, exchange.request.account));
  RETURN_IF_ERROR(ReadSettings(body.root, request));
  ASSIGN_OR_RETURN(const auto response, exchange.Ask(request));
  return Reply(WriteSettings(response));
}

struct Route {
  std::string_view method;  // Empty for any.
  // NAME stands for a segment. MODEL stands for "models/NAME", and any "versions/N" after it.
  std::string_view pattern;
  Outcome (*handle)(Exchange&);
};

// The first that matches counts.
constexpr Route kRoutes[] = {
    {"POST", "/v2/MODEL/infer", Infer},
    {"GET", "/v2", ServerMetadata},
    {"GET", "/v2/health/live", Live},
    {"GET", "/v2/health/ready", Ready},
    {"GET", "/v2/models/stats", Statistics},
    {"GET", "/v2/MODEL", ModelMetadata},
    {"GET", "/v2/MODEL/ready", ModelReady},
    {"GET", "/v2/MODEL/config", ModelConfig},
    {"GET", "/v2/MODEL/stats", Statistics},
    {"POST", "/v2/repository/index", Index},
    {"POST", "/v2/repository/models/NAME/load",
     LoadOrUnload<inference::RepositoryModelLoadRequest>},
    {"POST", "/v2/repository/models/NAME/unload",
     LoadOrUnload<inference::RepositoryModelUnloadRequest>},
    {"GET", "/v2/systemsharedmemory/status", RegionStatus},
    {"GET", "/v2/systemsharedmemory/region/NAME/status", RegionStatus},
    {"POST", "/v2/systemsharedmemory/region/NAME/register", RegisterRegion},
    {"POST", "/v2/systemsharedmemory/unregister",
     Unregister<inference::SystemSharedMemoryUnregisterRequest>},
    {"POST", "/v2/systemsharedmemory/region/NAME/unregister",
     Unregister<inference::SystemSharedMemoryUnregisterRequest>},
    {"GET", "/v2/cudasharedmemory/status", NoCudaRegions},
    {"POST", "/v2/cudasharedmemory/unregister",
     Unregister<inference::CudaSharedMemoryUnregisterRequest>},
    {"POST", "/v2/cudasharedmemory/region/NAME/unregister",
     Unregister<inference::CudaSharedMemoryUnregisterRequest>},
    {"", "/v2/cudasharedmemory/region/NAME/register", Unsupported},
    {"", "/v2/cudasharedmemory/region/NAME/status", Unsupported},
    {"", "/v2/trace/setting", Settings<inference::TraceSettingRequest>},
    {"", "/v2/MODEL/trace/setting", Settings<inference::TraceSettingRequest>},
    {"", "/v2/logging", Settings<inference::LogSettingsRequest>},
};

// Takes `prefix` and the segment after it off the front of `path`.
bool TakeSegment(std::string_view prefix, std::string_view& path, std::string& segment) {
  if (!path.starts_with(prefix)) return false;
  const size_t end = std::min(path.find('/', prefix.size()), path.size());
  if (end == prefix.size()) return false;
  segment = path.substr(prefix.size(), end - prefix.size());
  path.remove_prefix(end);
  return true;
}

// If it matches, this sets the exchange's name and version.
bool Match(std::string_view pattern, Exchange& exchange) {
  std::string_view path = absl::StripSuffix(exchange.request.path, "/");
  std::string name, version, word;
  for (const std::string_view part : absl::StrSplit(pattern, '/', absl::SkipEmpty())) {
    if (part == "MODEL") {
      if (!TakeSegment("/models/", path, name)) return false;
      TakeSegment("/versions/", path, version);
    } else if (part == "NAME") {
      if (!TakeSegment("/", path, name)) return false;
    } else if (!TakeSegment("/", path, word) || word != part) {
      return false;
    }
  }
  if (!path.empty()) return false;
  exchange.name = std::move(name);
  exchange.version = std::move(version);
  return true;
}

int HttpStatusOf(const absl::Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kPermissionDenied: return 403;
    case absl::StatusCode::kNotFound: return 404;
    case absl::StatusCode::kResourceExhausted:
      return HasReason(error, Reason::kLimitExceeded) ? 413 : 503;
    case absl::StatusCode::kInternal: return 500;
    case absl::StatusCode::kUnimplemented: return 501;
    case absl::StatusCode::kUnavailable: return 503;
    default: return 400;
  }
}

Response Follow(const Route& route, Exchange& exchange) {
  const auto start = std::chrono::steady_clock::now();
  Outcome outcome = route.handle(exchange);
  if (!outcome.ok() || route.handle == Infer) {
    if (exchange.request_id.empty()) exchange.request_id = exchange.request.header("x-request-id");
    LogRequest({exchange.request.path, exchange.name, exchange.request_id, start},
               outcome.status());
  }
  if (outcome.ok()) return *std::move(outcome);
  return ErrorResponse(HttpStatusOf(outcome.status()), outcome.status().message());
}

Response Answer(Exchange exchange) {
  const Request& request = exchange.request;
  for (const Route& route : kRoutes) {
    if (!Match(route.pattern, exchange)) continue;
    if (route.method.empty() || route.method == request.method) return Follow(route, exchange);
    Response refusal = ErrorResponse(
        405, fmt::format("{:?} takes {}, got {}", request.path, route.method, request.method));
    refusal.headers["Allow"] = route.method;
    return refusal;
  }
  return ErrorResponse(404, fmt::format("there is nothing at {:?}", request.path));
}

}  // namespace

Handler RestHandler(serving::InferenceServer& server) {
  return [&server](Request request) { return Answer({server, std::move(request)}); };
}

}  // namespace opserve::http
