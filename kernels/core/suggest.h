#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace opserve {

// `did you mean "kernel_size"?`, if one of the names is close to what was typed.
std::optional<std::string> DidYouMean(std::string_view typed,
                                      std::span<const std::string_view> names);

}  // namespace opserve
