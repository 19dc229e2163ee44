// The parts of a kernel's name that diagnosis and the fuzzer read back.
#pragma once

#include <string_view>

namespace opserve {

// Starts the name of a plugin's kernel.
inline constexpr std::string_view kPluginPrefix = "plugin ";
// Ends it where the reference has no kernel for a plugin's op, and runs the cpu's.
inline constexpr std::string_view kBorrowedSuffix = " (the cpu kernel)";

}  // namespace opserve
