#include "client/workload/discovery.h"

#include <absl/strings/match.h>
#include <fnmatch.h>

#include <algorithm>

#include "client/lib/bridge.h"

namespace opserve::client::workload {
namespace {

namespace fs = std::filesystem;
using internal::Throw;

std::vector<fs::path> FilesUnder(const fs::path& folder) {
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (absl::EndsWithIgnoreCase(name, ".json") && !entry->is_directory()) {
      files.push_back(entry->path());
    }
  }
  if (files.empty()) Throw(Reason::kInvalidFile, "{}: it holds no .json file", folder.string());
  std::ranges::sort(files);
  return files;
}

bool Matches(const fs::path& file, const std::string& glob) {
  return std::ranges::any_of(
      std::array{file, file.filename(), file.stem()},
      [&](const fs::path& text) { return fnmatch(glob.c_str(), text.c_str(), /*flags=*/0) == 0; });
}

}  // namespace

std::vector<fs::path> FindWorkloads(const std::vector<std::string>& paths,
                                    const std::string& filter) {
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    try {
      if (!fs::exists(path)) Throw(Reason::kInvalidFile, "{}: no such file or folder", path);
      const auto found = fs::is_directory(path) ? FilesUnder(path) : std::vector<fs::path>{path};
      files.insert(files.end(), found.begin(), found.end());
    } catch (const fs::filesystem_error& error) {
      Throw(Reason::kInvalidFile, "{}: cannot read it: {}", path, error.code().message());
    }
  }
  const size_t found_count = files.size();
  std::erase_if(files,
                [&](const fs::path& file) { return !filter.empty() && !Matches(file, filter); });
  if (files.empty()) {
    Throw(Reason::kInvalidRequest, "the filter {:?} matches none of the {} files", filter,
          found_count);
  }
  return files;
}

}  // namespace opserve::client::workload
