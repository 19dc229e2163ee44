#include "server/transport/grpc/health_service.h"

#include <thread>

#include "proto/grpc/health/v1/health.pb.h"

namespace opserve::rpc {
namespace {

using Request = grpc::health::v1::HealthCheckRequest;
using Response = grpc::health::v1::HealthCheckResponse;

constexpr std::chrono::milliseconds kWatchInterval(100);

Response::ServingStatus StatusOf(const HealthChecks& checks, const Request& request) {
  const auto found = checks.find(request.service());
  if (found == checks.end()) return Response::SERVICE_UNKNOWN;
  return found->second() ? Response::SERVING : Response::NOT_SERVING;
}

absl::Status Watch(const HealthChecks& checks, Exchange& exchange) {
  Request request;
  RETURN_IF_ERROR(exchange.Receive(request));
  const RequestContext request_context = exchange.request_context();
  for (Response sent;; std::this_thread::sleep_for(kWatchInterval)) {
    RETURN_IF_ERROR(request_context.Check());
    const bool is_last = exchange.is_draining();
    if (const auto status = StatusOf(checks, request); status != sent.status()) {
      sent.set_status(status);
      exchange.Write(sent);
    }
    // With an error, a client may drop the message that it has yet to read.
    if (is_last) return absl::OkStatus();
  }
}

}  // namespace

Service CreateHealthService(const HealthChecks& checks) {
  const auto check = [checks](Exchange&, const Request& request, Response& response) {
    response.set_status(StatusOf(checks, request));
    if (response.status() != Response::SERVICE_UNKNOWN) return absl::OkStatus();
    return absl::NotFoundError("the server has no such service");
  };
  return {"grpc.health.v1.Health",
          {Unary<Request, Response>("Check", check, Admission::kProbe),
           {"Watch", std::bind_front(Watch, checks), Admission::kOpen}}};
}

}  // namespace opserve::rpc
