#include "client/lib/credentials.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cstdlib>

#include "client/lib/bridge.h"
#include "client/workload/files.h"

namespace opserve::client::internal {
namespace {

std::string Variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string ReadText(const std::filesystem::path& path) {
  const std::string contents = workload::ReadFile(path);
  if (absl::StrContains(contents, '\0')) {
    Throw(Reason::kInvalidFile, "it is binary or UTF-16; save it as UTF-8 text");
  }
  return std::string(absl::StripPrefix(contents, "\xef\xbb\xbf"));
}

std::string CheckedToken(std::string_view token, Reason reason) {
  token = absl::StripAsciiWhitespace(token);
  if (!std::ranges::all_of(token, absl::ascii_isprint)) {
    Throw(reason, "a token may hold only printable ASCII characters");
  }
  return std::string(token);
}

}  // namespace

Credentials CredentialsFromEnvironment() {
  Credentials credentials{.token = Variable("OPSERVE_TOKEN"),
                          .token_file = Variable("OPSERVE_TOKEN_FILE"),
                          .tls_ca = Variable("OPSERVE_TLS_CA"),
                          .tls_cert = Variable("OPSERVE_TLS_CERT"),
                          .tls_key = Variable("OPSERVE_TLS_KEY"),
                          .tls_server_name = Variable("OPSERVE_TLS_SERVER_NAME")};
  const std::string tls = Variable("OPSERVE_TLS");
  if (!tls.empty() && !absl::SimpleAtob(tls, &credentials.tls)) {
    Throw(Reason::kInvalidRequest, "OPSERVE_TLS must be 1 or 0, got {:?}", tls);
  }
  return credentials;
}

bool UsesTls(const Credentials& credentials) {
  return credentials.tls || !credentials.tls_ca.empty() || !credentials.tls_cert.empty() ||
         !credentials.tls_key.empty() || !credentials.tls_server_name.empty();
}

std::string ReadToken(const Credentials& credentials) {
  if (!credentials.token.empty() || credentials.token_file.empty()) {
    return CheckedToken(credentials.token, Reason::kInvalidRequest);
  }
  return InContext("the token file " + credentials.token_file.string(), [&] {
    const std::string text = ReadText(credentials.token_file);
    for (std::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
      line = absl::StripAsciiWhitespace(line);
      if (!line.empty() && !line.starts_with('#')) return CheckedToken(line, Reason::kInvalidFile);
    }
    Throw(Reason::kInvalidFile, "it holds no token");
  });
}

std::string ReadPem(const std::filesystem::path& path, std::string_view kind) {
  if (path.empty()) return "";
  return InContext(path.string(), [&] {
    std::string text = ReadText(path);
    if (!absl::StrContains(text, fmt::format("{}-----", kind))) {
      Throw(Reason::kInvalidFile, "it holds no {} in PEM form", absl::AsciiStrToLower(kind));
    }
    if (absl::StrContains(text, "ENCRYPTED")) {
      Throw(Reason::kInvalidFile, "the key has a passphrase; `openssl pkey` writes it without");
    }
    return text;
  });
}

}  // namespace opserve::client::internal
