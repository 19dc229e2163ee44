// Decides who a caller is, in the same way for every transport.
#pragma once

#include <openssl/types.h>

#include <array>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/core/status.h"

namespace opserve::access {

using Digest = std::array<unsigned char, 32>;

struct Credentials {
  std::string_view authorization;  // The header's value.
  // As PeerCertificate gives it. A Unix socket has no place for one, and its file's permissions
  // stand in.
  std::optional<std::string> certificate;
};

// Thread-safe. It keeps the tokens' digests, and never the tokens.
class Authenticator {
 public:
  // With an empty `token_file`, no token is needed. With a null `client_authorities`, no
  // certificate is.
  static absl::StatusOr<Authenticator> Create(const std::string& token_file,
                                              std::shared_ptr<SSL_CTX> client_authorities);

  // The caller's name as an owner: "token" or else "certificate", and a digest. It is no secret,
  // and is the same from every authenticator of this process. It is empty where neither is needed.
  absl::StatusOr<std::string> Identify(const Credentials& credentials) const;

  // Refuses an owner whose token has the role `infer`.
  absl::Status CheckMayDoAll(const std::string& owner) const;

  bool needs_certificate() const { return certificates_ != nullptr; }

 private:
  class Certificates;

  struct Token {
    Digest digest;
    std::string owner;
  };

  absl::Status ReadTokens(const std::string& file);
  absl::StatusOr<std::string> OwnerOfToken(std::string_view authorization) const;

  std::vector<Token> tokens_;
  std::set<std::string> only_inferring_;  // Owners.
  std::shared_ptr<Certificates> certificates_;
};

}  // namespace opserve::access
