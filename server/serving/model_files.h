// The files of one model: a folder of a repository, or what a load request has sent in its place.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/core/status.h"

namespace opserve::serving {

// A name must be that of one folder that is not hidden, so it cannot lead out of a repository.
absl::Status CheckModelName(std::string_view name);

// The version that a folder's name or a request spells: a number with no sign and no zeros before
// it.
std::optional<int64_t> ParseVersion(std::string_view text);

// A file's bytes, which are borrowed from an upload or owned.
class FileContents {
 public:
  explicit FileContents(std::string_view borrowed) : borrowed_(borrowed) {}
  explicit FileContents(std::string owned) : owned_(std::move(owned)) {}

  std::string_view bytes() const { return owned_.empty() ? borrowed_ : owned_; }

 private:
  std::string_view borrowed_;
  std::string owned_;
};

// Paths are relative to the model's folder. One that is absolute or holds ".." names no file.
class ModelFiles {
 public:
  using Uploads = std::map<std::filesystem::path, std::string_view>;

  // A file of more than `max_bytes` is refused unread.
  static ModelFiles InFolder(std::filesystem::path folder, int64_t max_bytes);
  // The bytes must outlive the result.
  static absl::StatusOr<ModelFiles> Uploaded(const Uploads& uploads);

  bool Has(const std::filesystem::path& file) const;
  absl::StatusOr<FileContents> Read(const std::filesystem::path& file) const;
  // Ascending.
  std::vector<int64_t> Versions() const;

 private:
  ModelFiles() = default;

  std::filesystem::path folder_;  // Empty for uploads.
  int64_t max_bytes_ = 0;
  Uploads uploads_;
};

// The names of the folders in `folder`, or of none if it cannot be read.
std::vector<std::string> Subfolders(const std::filesystem::path& folder);

}  // namespace opserve::serving
