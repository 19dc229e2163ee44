#include "server/models/repository/model_files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <utf8_validity.h>

#include <algorithm>
#include <climits>
#include <set>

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

absl::StatusOr<std::vector<std::string>> Subfolders(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->is_directory(ignored)) names.push_back(entry->path().filename());
  }
  if (!error || error == std::errc::no_such_file_or_directory) return names;
  return CannotRead(folder.filename().string(), error.message());
}

ModelFiles ModelFiles::InFolder(fs::path folder) {
  ModelFiles files;
  files.folder_ = std::move(folder);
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

absl::StatusOr<ByteSource> ModelFiles::Open(const fs::path& file) const {
  RETURN_IF_ERROR(CheckStaysInside(file));
  if (!folder_.empty()) return ByteSource::Open(folder_ / file, file.string());
  const auto found = uploads_.find(file.lexically_normal());
  if (found == uploads_.end()) return CannotRead(file.string(), "it was not sent");
  return ByteSource(found->second);
}

absl::StatusOr<FileContents> ModelFiles::Read(const fs::path& file, Device& host) const {
  ASSIGN_OR_RETURN(const ByteSource source, Open(file));
  absl::StatusOr<Device::Reservation> memory = host.Reserve(source.size());
  if (!memory.ok()) return WithContext(memory.status(), fmt::format("{:?}", file.string()));
  ASSIGN_OR_RETURN(std::string bytes, source.ReadString(0, source.size()));
  return FileContents{*std::move(memory), std::move(bytes)};
}

absl::StatusOr<std::vector<int64_t>> ModelFiles::Versions() const {
  std::vector<std::string> names;
  if (!folder_.empty()) {
    ASSIGN_OR_RETURN(names, Subfolders(folder_));
  }
  for (const auto& [file, bytes] : uploads_) {
    if (file.has_parent_path()) names.push_back(*file.begin());
  }
  std::set<int64_t> versions;
  for (const std::string& name : names) {
    if (const std::optional<int64_t> version = ParseVersion(name)) versions.insert(*version);
  }
  return std::vector<int64_t>(versions.begin(), versions.end());
}

}  // namespace opserve::serving
