#pragma once

#include <string>
#include <string_view>

#include "kernels/core/status.h"

namespace opserve::serving {

// A text file with no byte-order mark, and "\n" for each kind of line end. Refuses UTF-16.
absl::StatusOr<std::string> PlainText(std::string_view file);

}  // namespace opserve::serving
