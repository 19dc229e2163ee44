#include "client/cli/file_names.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <climits>
#include <set>

namespace opserve::client::cli {
namespace {

constexpr std::string_view kExtension = ".npy";

std::string FileName(std::string name, const std::string& suffix = "") {
  std::ranges::replace_if(name, [](char c) { return c == '/' || absl::ascii_iscntrl(c); }, '_');
  size_t length = std::min(name.size(), NAME_MAX - suffix.size() - kExtension.size());
  while (length > 0 && (name[length] & 0xc0) == 0x80) --length;  // Splits no UTF-8 character.
  return name.substr(0, length).append(suffix).append(kExtension);
}

}  // namespace

std::map<std::string, std::string> FileNamesOf(const std::vector<std::string>& outputs) {
  std::map<std::string, std::string> files;
  std::set<std::string> taken;
  // Those that need no change come first, so that none loses its own name.
  for (const std::string& output : outputs) {
    const std::string file = FileName(output);
    if (file == output + std::string(kExtension)) files[output] = *taken.insert(file).first;
  }
  for (const std::string& output : outputs) {
    if (files.contains(output)) continue;
    std::string file = FileName(output);
    for (int number = 2; !taken.insert(file).second; ++number) {
      file = FileName(output, "_" + std::to_string(number));
    }
    files[output] = file;
  }
  return files;
}

}  // namespace opserve::client::cli
