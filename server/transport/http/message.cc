#include "server/transport/http/message.h"

#include "server/transport/http/json.h"

namespace opserve::http {

bool IsHealthPath(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  return path == "/v2/health/live" || path == "/v2/health/ready";
}

Response ErrorResponse(int status, std::string_view message) {
  return {.status = status, .body = Dump({{"error", message}})};
}

}  // namespace opserve::http
