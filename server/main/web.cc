#include "server/main/web.h"

#include <spdlog/spdlog.h>

#include "server/main/addresses.h"

namespace opserve {

absl::Status WebListeners::Add(std::string_view purpose, const WebPort& where,
                               int64_t max_body_bytes, http::Handler handler) {
  if (where.port == 0) return absl::OkStatus();
  const std::string description =
      fmt::format("{} on {}", purpose, HostAndPort(where.address, where.port));
  auto server =
      http::Server::Start(BareHost(where.address), where.port, max_body_bytes, std::move(handler));
  if (server.ok()) {
    servers_.push_back(*std::move(server));
    descriptions_.push_back(description);
  } else if (where.was_asked_for) {
    return WithContext(server.status(), description);
  } else {
    spdlog::warn("going on without {}: {}", description, server.status().message());
  }
  return absl::OkStatus();
}

void WebListeners::Stop(std::chrono::milliseconds grace) {
  for (const auto& server : servers_) server->Stop(grace);
}

http::Handler MetricsHandler(std::function<std::string()> scrape) {
  return [scrape = std::move(scrape)](const http::Request& request) -> http::Response {
    if (request.method != "GET" || (request.path != "/metrics" && request.path != "/metrics/")) {
      return http::ErrorResponse(404, "this port serves only GET /metrics");
    }
    return {.body = scrape(), .content_type = "text/plain; version=0.0.4; charset=utf-8"};
  };
}

}  // namespace opserve
