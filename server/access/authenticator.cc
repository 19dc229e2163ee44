#include "server/access/authenticator.h"

#include <absl/log/check.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <new>
#include <span>

#include "server/access/secret_file.h"
#include "server/access/tls.h"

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

// It is salted, so that guesses at a token cannot be tried against the log.
std::string NameOfToken(std::string_view token) {
  static const std::string salt = [] {
    Digest bytes;
    CHECK_EQ(RAND_bytes(bytes.data(), bytes.size()), 1);
    return std::string(bytes.begin(), bytes.end());
  }();
  const Digest digest = DigestOf(salt + std::string(token));
  return fmt::format("token {:02x}", fmt::join(std::span(digest).first(12), ""));
}

}  // namespace

// A connection may be older than these authorities, so its handshake does not vouch for it.
class Authenticator::Certificates {
 public:
  explicit Certificates(std::shared_ptr<SSL_CTX> authorities)
      : authorities_(std::move(authorities)) {}

  absl::StatusOr<std::string> OwnerOf(const std::string& chain) {
    if (chain.empty()) {
      return Error(Reason::kUnauthenticated, "this server needs a client certificate");
    }
    const Digest key = DigestOf(chain);
    std::unique_lock lock(mutex_);
    if (const auto found = verdicts_.find(key); found != verdicts_.end()) return found->second;
    lock.unlock();
    absl::StatusOr<std::string> verdict = Verify(chain);
    lock.lock();
    if (verdicts_.size() >= kMaxVerdicts) verdicts_.clear();
    verdicts_.emplace(key, verdict);
    return verdict;
  }

 private:
  static constexpr size_t kMaxVerdicts = 4096;

  absl::StatusOr<std::string> Verify(const std::string& chain) const {
    if (!IsFromAuthority(chain, *authorities_)) {
      return Error(Reason::kUnauthenticated,
                   "this server no longer accepts the client certificate's authority");
    }
    const std::string_view own = std::string_view(chain).substr(0, chain.find("-----END"));
    return fmt::format("certificate {:02x}", fmt::join(DigestOf(own), ""));
  }

  const std::shared_ptr<SSL_CTX> authorities_;
  std::mutex mutex_;
  std::map<Digest, absl::StatusOr<std::string>> verdicts_;
};

absl::StatusOr<Authenticator> Authenticator::Create(const std::string& token_file,
                                                    std::shared_ptr<SSL_CTX> client_authorities) {
  Authenticator authenticator;
  if (client_authorities != nullptr) {
    authenticator.certificates_ = std::make_shared<Certificates>(std::move(client_authorities));
  }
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
    const std::vector<std::string_view> words =
        absl::StrSplit(absl::StripAsciiWhitespace(line), absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (words.empty() || words[0].starts_with('#')) continue;
    const bool only_infers = words.size() == 2 && words[1] == "infer";
    if ((words.size() > 1 && !only_infers) || !std::ranges::all_of(words[0], absl::ascii_isgraph)) {
      return Error(Reason::kInvalidFile,
                   "line {} must be one token, of printable ASCII with no spaces, and may end with "
                   "the role \"infer\"",
                   number);
    }
    tokens_.push_back({DigestOf(words[0]), NameOfToken(words[0])});
    if (only_infers) only_inferring_.insert(tokens_.back().owner);
    spdlog::debug("line {} of --token-file is {}", number, tokens_.back().owner);
  }
  if (tokens_.empty()) return Error(Reason::kInvalidFile, "it holds no token");
  return absl::OkStatus();
}

absl::StatusOr<std::string> Authenticator::Identify(const Credentials& credentials) const {
  absl::StatusOr<std::string> owner = "";
  if (needs_certificate() && credentials.certificate) {
    owner = certificates_->OwnerOf(*credentials.certificate);
  }
  return owner.ok() && !tokens_.empty() ? OwnerOfToken(credentials.authorization) : owner;
}

absl::Status Authenticator::CheckMayDoAll(const std::string& owner) const {
  if (!only_inferring_.contains(owner)) return absl::OkStatus();
  return Error(Reason::kPermissionDenied,
               "this token has the role \"infer\": it may only call served models through the "
               "inference protocol");
}

absl::StatusOr<std::string> Authenticator::OwnerOfToken(std::string_view authorization) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return Error(Reason::kUnauthenticated,
                 "this server needs a token, sent as \"authorization: Bearer TOKEN\"");
  }
  // Digests are all of one length, and each is compared in full: the time tells nothing of a token.
  const Digest offered = DigestOf(absl::StripAsciiWhitespace(authorization.substr(kScheme.size())));
  const Token* match = nullptr;
  for (const Token& token : tokens_) {
    if (CRYPTO_memcmp(token.digest.data(), offered.data(), offered.size()) == 0) match = &token;
  }
  if (match != nullptr) return match->owner;
  return Error(Reason::kUnauthenticated, "this server does not accept the token");
}

}  // namespace opserve::access
