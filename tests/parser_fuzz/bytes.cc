#include "tests/parser_fuzz/bytes.h"

#include <absl/log/check.h>

#include <filesystem>
#include <fstream>
#include <set>

namespace opserve::fuzzers {

std::vector<std::string> FilesUnder(std::string_view folder, std::string_view extension) {
  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().extension() == extension) paths.insert(entry.path());
  }
  CHECK(!paths.empty()) << folder << " has no " << extension << " file";
  std::vector<std::string> files;
  for (const std::filesystem::path& path : paths) {
    std::ifstream stream(path, std::ios::binary);
    files.emplace_back(std::istreambuf_iterator<char>(stream), std::istreambuf_iterator<char>());
  }
  return files;
}

}  // namespace opserve::fuzzers
