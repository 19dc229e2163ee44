// Reads what Credentials name. No error quotes a token or a key.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "opserve/options.h"

namespace opserve::client::internal {

Credentials CredentialsFromEnvironment();

bool UsesTls(const Credentials& credentials);

// Empty if there is none.
std::string ReadToken(const Credentials& credentials);

// The text of a PEM file that holds a `kind`, such as "CERTIFICATE". Empty for an empty path.
std::string ReadPem(const std::filesystem::path& path, std::string_view kind);

}  // namespace opserve::client::internal
