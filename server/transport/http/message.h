// What a handler of HTTP requests sees and gives, whatever library carries them.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "server/transport/http/account.h"
#include "server/transport/http/body.h"

namespace opserve::http {

struct Request {
  std::string_view method;  // HEAD arrives as GET.
  std::string_view path;    // Percent-decoded, and valid UTF-8.
  std::string body;         // Decompressed, and charged to the account.
  // Empty if there is no such header. Letter case does not matter.
  std::function<std::string(const std::string& name)> header;
  // Whether the caller has hung up, or the server can wait no longer.
  std::function<bool()> is_abandoned;
  std::string_view owner;   // As Authenticator names it.
  std::string_view peer;    // Names the connection.
  Account& account;         // It lasts until the response has been sent.
  absl::Status may_do_all;  // Or else it may only infer.
};

struct Response {
  int status = 200;
  Body body;
  std::string content_type = "application/json";
  std::map<std::string, std::string> headers;
  // tritonclient's asyncio form accepts gzip on every request, but decodes only inference results.
  bool may_compress = false;
};

using Handler = std::function<Response(Request)>;

// A GET of such a path needs no credentials.
bool IsHealthPath(std::string_view path);

// Its body is {"error": message}.
Response ErrorResponse(int status, std::string_view message);

}  // namespace opserve::http
