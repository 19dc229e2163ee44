#include "server/main/listeners.h"

#include <spdlog/spdlog.h>

#include "server/main/addresses.h"

namespace opserve {
namespace {

// Probes that can show no certificate, or speak no TLS, come here too.
http::Handler MetricsHandler(const Offerings& offerings) {
  return [rest = offerings.rest, scrape = offerings.scrape](http::Request request) {
    if (request.method == "GET" && http::IsHealthPath(request.path))
      return rest(std::move(request));
    if (request.method != "GET" || (request.path != "/metrics" && request.path != "/metrics/")) {
      return http::ErrorResponse(404, "this port serves only GET /metrics and the health probes");
    }
    return http::Response{.body = scrape(),
                          .content_type = "text/plain; version=0.0.4; charset=utf-8"};
  };
}

// Gives null for a listener that is off, or that the server can do without.
absl::StatusOr<std::unique_ptr<http::Server>> StartWeb(std::string_view purpose,
                                                       const WebPort& where, access::Policy& policy,
                                                       int64_t max_body_bytes,
                                                       http::Handler handler,
                                                       std::vector<std::string>& places) {
  if (where.port == 0) return nullptr;
  const std::string place =
      fmt::format("{} on {}", purpose, HostAndPort(where.address, where.port));
  auto server = http::Server::Start(BareHost(where.address), where.port, policy, max_body_bytes,
                                    std::move(handler));
  if (server.ok()) {
    places.push_back(place);
    return server;
  }
  if (where.was_asked_for) return WithContext(server.status(), place);
  spdlog::warn("going on without {}: {}", place, server.status().message());
  return nullptr;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Listeners::Start(const ServerOptions& options,
                                                          const Offerings& offerings) {
  ASSIGN_OR_RETURN(const std::vector<std::string> addresses, ListeningAddresses(options));
  std::vector<std::string> places;
  // Scripts wait for gRPC's port, so it opens last.
  ASSIGN_OR_RETURN(rest_, StartWeb("REST", options.http, policy_, options.http_max_input_size,
                                   offerings.rest, places));
  ASSIGN_OR_RETURN(metrics_, StartWeb("metrics", options.metrics, open_policy_, 0,
                                      MetricsHandler(offerings), places));
  if (addresses.empty()) return places;
  ASSIGN_OR_RETURN(grpc_, Listener::Start(options, policy_, offerings.services));
  places.insert(places.begin(), fmt::format("gRPC on {}", fmt::join(addresses, " and ")));
  return places;
}

void Listeners::Sweep() {
  if (grpc_) grpc_->Sweep();
}

void Listeners::StopKeepingAlive() {
  if (rest_) rest_->StopKeepingAlive();
}

void Listeners::BeginDrain() {
  if (rest_) rest_->ClosePort();
  if (grpc_) grpc_->BeginDrain();
}

bool Listeners::has_drained() const {
  return (!rest_ || !rest_->is_busy()) && (!grpc_ || grpc_->has_drained());
}

}  // namespace opserve
