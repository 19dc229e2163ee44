#include "server/serving/model_files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <utf8_validity.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <set>

#include "kernels/core/shape.h"

namespace opserve::serving {
namespace {

namespace fs = std::filesystem;

absl::Status CheckStaysInside(const fs::path& file) {
  if (file.is_absolute() || std::ranges::count(file, "..") > 0 ||
      file.native().find('\0') != std::string::npos) {
    return Error(Reason::kInvalidFile, "the path {:?} leads outside the model's folder",
                 file.string());
  }
  return absl::OkStatus();
}

absl::Status CannotRead(const fs::path& file, std::string_view cause) {
  return Error(Reason::kInvalidFile, "cannot read {:?}: {}", file.string(), cause);
}

}  // namespace

absl::Status CheckModelName(std::string_view name) {
  if (name.empty() || name.size() > NAME_MAX || name.starts_with('.') ||
      std::ranges::any_of(name, [](char c) { return c == '/' || c == '\0'; }) ||
      !utf8_range::IsStructurallyValid(name)) {
    return Error(Reason::kInvalidRequest,
                 "a model's name must be 1 to {} bytes of UTF-8 with no slash and no dot at the "
                 "start, got {:?}",
                 NAME_MAX, name);
  }
  if (name == "lost+found") {
    return Error(Reason::kInvalidRequest, "the name {:?} belongs to the file system", name);
  }
  return absl::OkStatus();
}

std::optional<int64_t> ParseVersion(std::string_view text) {
  int64_t version = 0;
  if ((text.size() > 1 && text.starts_with('0')) ||
      !std::ranges::all_of(text, absl::ascii_isdigit) || !absl::SimpleAtoi(text, &version)) {
    return std::nullopt;
  }
  return version;
}

std::vector<std::string> Subfolders(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->is_directory(ignored)) names.push_back(entry->path().filename());
  }
  return names;
}

ModelFiles ModelFiles::InFolder(fs::path folder, int64_t max_bytes) {
  ModelFiles files;
  files.folder_ = std::move(folder);
  files.max_bytes_ = max_bytes;
  return files;
}

absl::StatusOr<ModelFiles> ModelFiles::Uploaded(const Uploads& uploads) {
  ModelFiles files;
  for (const auto& [file, bytes] : uploads) {
    RETURN_IF_ERROR(CheckStaysInside(file));
    if (!file.has_filename()) {
      return Error(Reason::kInvalidFile, "the path {:?} names no file", file.string());
    }
    files.uploads_.emplace(file.lexically_normal(), bytes);
  }
  return files;
}

bool ModelFiles::Has(const fs::path& file) const {
  if (!CheckStaysInside(file).ok()) return false;
  if (folder_.empty()) return uploads_.contains(file.lexically_normal());
  // A file that is out of reach and a link to nothing count, so that reading them says why.
  std::error_code ignored;
  return fs::symlink_status(folder_ / file, ignored).type() != fs::file_type::not_found &&
         !fs::is_directory(folder_ / file, ignored);
}

absl::StatusOr<FileContents> ModelFiles::Read(const fs::path& file) const {
  RETURN_IF_ERROR(CheckStaysInside(file));
  if (folder_.empty()) {
    const auto found = uploads_.find(file.lexically_normal());
    if (found == uploads_.end()) return CannotRead(file, "it was not sent");
    return FileContents(found->second);
  }
  // Not mapped: that would crash the server if the file were overwritten meanwhile.
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(folder_ / file, error));
  if (error) return CannotRead(file, error.message());
  if (size > max_bytes_) {
    return Error(Reason::kOutOfMemory, "{:?} has {}, and the memory limit is {}", file.string(),
                 FormatBytes(size), FormatBytes(max_bytes_));
  }
  std::ifstream stream(folder_ / file, std::ios::binary);
  if (!stream) return CannotRead(file, std::generic_category().message(errno));
  std::string bytes(size, '\0');
  if (!stream.read(bytes.data(), size)) {
    return CannotRead(file, fmt::format("got {} of its {} bytes", stream.gcount(), size));
  }
  return FileContents(std::move(bytes));
}

std::vector<int64_t> ModelFiles::Versions() const {
  std::vector<std::string> names;
  if (!folder_.empty()) names = Subfolders(folder_);
  for (const auto& [file, bytes] : uploads_) {
    if (file.has_parent_path()) names.push_back(*file.begin());
  }
  std::set<int64_t> versions;
  for (const std::string& name : names) {
    if (const std::optional<int64_t> version = ParseVersion(name)) versions.insert(*version);
  }
  return {versions.begin(), versions.end()};
}

}  // namespace opserve::serving
