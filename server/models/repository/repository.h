// The folders that hold models, each as `<repository>/<model>/<version>/`.
#pragma once

#include <absl/functional/function_ref.h>

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/core/status.h"

namespace opserve::serving {

// Appends bytes to a file.
using Append = absl::FunctionRef<absl::Status(std::string_view)>;

// It remembers nothing of what is on disk. Thread-safe.
class Repository {
 public:
  explicit Repository(std::vector<std::filesystem::path> roots) : roots_(std::move(roots)) {}

  std::set<std::string> ModelNames() const;
  // Whether every root can be listed now.
  absl::Status CheckReadable() const;

  // The folder of a model that is in exactly one of the roots.
  absl::StatusOr<std::filesystem::path> Find(const std::string& name) const;
  // The same, or else where a new model of this name goes.
  absl::StatusOr<std::filesystem::path> FindOrPlace(const std::string& name) const;

 private:
  std::vector<std::filesystem::path> roots_;
};

// Adds the next version, of one file, to a model's folder that need not exist yet, and gives its
// number. On success the version is on the disk. After a failure or a crash it is whole or absent,
// and what a crash left is hidden until the next call there removes it.
absl::StatusOr<int64_t> AddVersion(const std::filesystem::path& model_folder,
                                   std::string_view file_name,
                                   absl::FunctionRef<absl::Status(Append)> write_contents);

}  // namespace opserve::serving
