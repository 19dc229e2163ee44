// A profile in the Trace Event format, which Perfetto opens.
#pragma once

#include <string>

#include "opserve/reports.h"

namespace opserve::client::cli {

// The steps lie end to end, each with its fastest time.
std::string ToTrace(const Plan& profile);

}  // namespace opserve::client::cli
