// Compresses the bodies of responses.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace opserve::http {

enum class Encoding { kGzip, kDeflate };

// As headers spell it.
std::string_view NameOf(Encoding encoding);

// The one that an Accept-Encoding header likes best, unless that is no compression.
std::optional<Encoding> PreferredEncoding(std::string_view accept_encoding);

std::string Compress(std::string_view bytes, Encoding encoding);

}  // namespace opserve::http
