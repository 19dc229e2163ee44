#pragma once

#include <string>
#include <string_view>

#include "opserve/comparison.h"

namespace opserve::client::cli {

// One HTML page, with no script and nothing to fetch.
std::string ToPage(std::string_view title, const Comparison& comparison);

}  // namespace opserve::client::cli
