#include "server/transport/http/request_head.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

namespace opserve::http {
namespace {

constexpr std::string_view kLineEnd = "\r\n";
constexpr char kClose[] = "Connection: close\r\n";

// "GET http://host/v2 HTTP/1.1" becomes "GET /v2 HTTP/1.1".
std::string InOriginForm(std::string_view request_line) {
  std::string line(request_line);
  const size_t target = line.find(' ') + 1;
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (!absl::StartsWithIgnoreCase(request_line.substr(target), scheme)) continue;
    const size_t path = line.find_first_of("/? ", target + scheme.size());
    if (path == std::string::npos) break;
    return line.replace(target, path - target, line[path] == '/' ? "" : "/");
  }
  return line;
}

bool HasToken(std::string_view list, std::string_view token) {
  for (const std::string_view item : absl::StrSplit(list, ',')) {
    if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(item), token)) return true;
  }
  return false;
}

}  // namespace

std::optional<std::string> HeadRewriter::Rewrite(std::string_view line) {
  if (!has_begun_) {
    has_begun_ = true;
    is_version_1_0_ = line.ends_with(" HTTP/1.0\r\n");
    // The library would keep such a connection open without saying so as that version needs.
    return InOriginForm(line) + (is_version_1_0_ ? kClose : "");
  }
  // The library would skip a line that ends in a bare LF.
  if (line.size() > kMaxHeaderLineBytes || !line.ends_with(kLineEnd)) return std::nullopt;
  is_done_ = line == kLineEnd;
  const size_t colon = line.find(':');
  if (colon == std::string_view::npos) return std::string(line);

  const std::string name = absl::AsciiStrToLower(line.substr(0, colon));
  const std::string_view value = line.substr(colon + 1);
  // It knows these two only alone and in lower case.
  if (name == "connection") return HasToken(value, "close") ? kClose : "";
  if (name == "expect") {
    return HasToken(value, "100-continue") && !is_version_1_0_ ? "Expect: 100-continue\r\n" : "";
  }
  // No reply depends on these, and it refuses some that clients send.
  if (name == "accept" || name == "range") return "";
  // It percent-decodes values.
  return name + ':' + absl::StrReplaceAll(value, {{"%", "%25"}});
}

}  // namespace opserve::http
