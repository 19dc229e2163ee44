#pragma once

#include <map>
#include <string>
#include <vector>

namespace opserve::client::cli {

// NAME.npy for each output. Characters that a file's name cannot hold become "_", and a name that
// is too long is cut. If that makes it another's, it ends in "_2", "_3" and so on.
std::map<std::string, std::string> FileNamesOf(const std::vector<std::string>& outputs);

}  // namespace opserve::client::cli
