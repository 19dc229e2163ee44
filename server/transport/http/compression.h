// Compresses the bodies of responses.
#pragma once

#include <optional>
#include <string_view>

#include "server/transport/http/body.h"

namespace opserve::http {

enum class Encoding { kGzip, kDeflate };

// As headers spell it.
std::string_view NameOf(Encoding encoding);

// The one that an Accept-Encoding header likes best, unless that is no compression.
std::optional<Encoding> PreferredEncoding(std::string_view accept_encoding);

// False if a sample of a large body shrinks by less than a fifth, as binary floats do: sending it
// takes far less time than compressing it.
bool IsWorthCompressing(const Body& body);

// Fails at once unless `account` can reserve as much again as `body`.
absl::StatusOr<Body> Compress(const Body& body, Encoding encoding, Account& account);

}  // namespace opserve::http
