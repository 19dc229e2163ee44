// NumPy's .npz files: ZIP archives of .npy files, stored or deflated.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "opserve/array.h"

namespace opserve::client::workload {

// By their names without ".npy". Errors are thrown as INVALID_FILE.
std::map<std::string, Array> ParseNpz(std::string_view archive);

}  // namespace opserve::client::workload
