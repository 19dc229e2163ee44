// Decides who a caller is, in the same way for every transport.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/core/status.h"

namespace opserve::access {

using Digest = std::array<unsigned char, 32>;

struct Credentials {
  std::string_view authorization;  // The header's value.
  // In PEM, once TLS has verified it; empty if none was shown. A Unix socket has no place for one,
  // and its file's permissions stand in.
  std::optional<std::string> certificate;
};

// Immutable. It keeps the tokens' digests, and never the tokens.
class Authenticator {
 public:
  // With an empty `token_file`, no token is needed.
  static absl::StatusOr<Authenticator> Create(const std::string& token_file,
                                              bool needs_certificate);

  // The caller's name as an owner, which is no secret: "token 3", after its line in the file, or
  // else "certificate" and a digest. It is empty where neither is needed.
  absl::StatusOr<std::string> Identify(const Credentials& credentials) const;

  bool needs_certificate() const { return needs_certificate_; }

 private:
  struct Token {
    Digest digest;
    int line;
  };

  absl::Status ReadTokens(const std::string& file);
  absl::StatusOr<std::string> OwnerOfToken(std::string_view authorization) const;

  std::vector<Token> tokens_;
  bool needs_certificate_ = false;
};

}  // namespace opserve::access
