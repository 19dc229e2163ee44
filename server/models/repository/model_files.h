// The files of one model: a folder of a repository, or what a load request has sent in its place.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/core/device.h"
#include "server/files/byte_source.h"

namespace opserve::serving {

// A name must be that of one folder that is not hidden, so it cannot lead out of a repository.
absl::Status CheckModelName(std::string_view name);

// The version that a folder's name or a request spells: a number with no sign and no zeros before
// it.
std::optional<int64_t> ParseVersion(std::string_view text);

// A whole file, in memory that counts towards the host's limit.
struct FileContents {
  Device::Reservation memory;
  std::string bytes;
};

// Paths are relative to the model's folder. One that is absolute or holds ".." names no file.
class ModelFiles {
 public:
  using Uploads = std::map<std::filesystem::path, std::string_view>;

  static ModelFiles InFolder(std::filesystem::path folder);
  // The bytes must outlive the result.
  static absl::StatusOr<ModelFiles> Uploaded(const Uploads& uploads);

  bool Has(const std::filesystem::path& file) const;
  absl::StatusOr<ByteSource> Open(const std::filesystem::path& file) const;
  absl::StatusOr<FileContents> Read(const std::filesystem::path& file, Device& host) const;
  // Ascending.
  absl::StatusOr<std::vector<int64_t>> Versions() const;

 private:
  ModelFiles() = default;

  std::filesystem::path folder_;  // Empty for uploads.
  Uploads uploads_;
};

// The names of the folders in `folder`, of which there are none if it does not exist.
absl::StatusOr<std::vector<std::string>> Subfolders(const std::filesystem::path& folder);

}  // namespace opserve::serving
