#pragma once

#include <string>

#include "kernels/core/status.h"

namespace opserve::access {

// The text of a file of tokens or in PEM, with "\n" for line ends. Errors quote none of it.
absl::StatusOr<std::string> ReadSecretFile(const std::string& path);

}  // namespace opserve::access
