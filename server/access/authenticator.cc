#include "server/access/authenticator.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <new>

#include "server/access/secret_file.h"

namespace opserve::access {
namespace {

Digest DigestOf(std::string_view text) {
  Digest digest;
  if (SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data()) ==
      nullptr) {
    throw std::bad_alloc();
  }
  return digest;
}

}  // namespace

absl::StatusOr<Authenticator> Authenticator::Create(const std::string& token_file,
                                                    bool needs_certificate) {
  Authenticator authenticator;
  authenticator.needs_certificate_ = needs_certificate;
  if (token_file.empty()) return authenticator;
  const absl::Status status = authenticator.ReadTokens(token_file);
  if (!status.ok()) return WithContext(status, fmt::format("--token-file {:?}", token_file));
  return authenticator;
}

absl::Status Authenticator::ReadTokens(const std::string& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadSecretFile(file));
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const std::string_view token = absl::StripAsciiWhitespace(line);
    if (token.empty() || token.starts_with('#')) continue;
    if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
      return Error(Reason::kInvalidFile,
                   "line {} must be one token, of printable ASCII with no spaces", number);
    }
    tokens_.push_back({DigestOf(token), number});
  }
  if (tokens_.empty()) return Error(Reason::kInvalidFile, "it holds no token");
  return absl::OkStatus();
}

absl::StatusOr<std::string> Authenticator::Identify(const Credentials& credentials) const {
  const bool has_certificate = needs_certificate_ && credentials.certificate;
  if (has_certificate && credentials.certificate->empty()) {
    return Error(Reason::kUnauthenticated, "this server needs a client certificate");
  }
  if (!tokens_.empty()) return OwnerOfToken(credentials.authorization);
  if (!has_certificate) return "";
  return fmt::format("certificate {:02x}", fmt::join(DigestOf(*credentials.certificate), ""));
}

absl::StatusOr<std::string> Authenticator::OwnerOfToken(std::string_view authorization) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return Error(Reason::kUnauthenticated,
                 "this server needs a token, sent as \"authorization: Bearer TOKEN\"");
  }
  // Digests are all of one length, and each is compared in full: the time tells nothing of a token.
  const Digest offered = DigestOf(absl::StripAsciiWhitespace(authorization.substr(kScheme.size())));
  int line = 0;
  for (const Token& token : tokens_) {
    if (CRYPTO_memcmp(token.digest.data(), offered.data(), offered.size()) == 0) line = token.line;
  }
  if (line == 0) return Error(Reason::kUnauthenticated, "this server does not accept the token");
  return fmt::format("token {}", line);
}

}  // namespace opserve::access
