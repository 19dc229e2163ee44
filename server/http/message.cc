#include "server/http/message.h"

#include "server/http/json.h"

namespace opserve::http {

Response ErrorResponse(int status, std::string_view message) {
  return {.status = status, .body = Dump({{"error", message}})};
}

}  // namespace opserve::http
