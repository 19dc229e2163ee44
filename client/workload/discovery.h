// Finds the workload files that a command line names.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace opserve::client::workload {

// Each file of `paths`, and in each folder the .json files at any depth, by name, without hidden
// ones. A `filter` is a glob for the file's path, its name, or its name without ".json".
// Throws Error if a path holds no workload or the filter leaves none.
std::vector<std::filesystem::path> FindWorkloads(const std::vector<std::string>& paths,
                                                 const std::string& filter = {});

}  // namespace opserve::client::workload
