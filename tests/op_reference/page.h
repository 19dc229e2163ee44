// The op reference as Markdown.
#pragma once

#include <string>

#include "kernels/runtime/engine.h"

namespace opserve::op_reference {

// Has an entry for every op in the registry, and asks each back end of `engine` about it.
absl::StatusOr<std::string> Page(Engine& engine);

}  // namespace opserve::op_reference
