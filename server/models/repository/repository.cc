#include "server/models/repository/repository.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdio>

#include "server/files/descriptor.h"
#include "server/models/repository/model_files.h"

namespace opserve::serving {
namespace {

namespace fs = std::filesystem;

// Neither a model's name nor a version's.
constexpr char kStagingFolder[] = ".saving";

// From errno.
absl::Status CannotWrite() {
  return WithDetail(absl::ErrnoToStatus(errno, "cannot write to the model repository"), "reason",
                    "WRITE_FAILED");
}

absl::Status Check(int result) { return result == 0 ? absl::OkStatus() : CannotWrite(); }

int OpenFolder(const fs::path& folder) {
  return open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

absl::Status SyncFolder(const fs::path& path) {
  const Descriptor folder(OpenFolder(path));
  return folder.is_open() ? Check(fsync(folder.number())) : CannotWrite();
}

absl::Status WriteAndSync(const fs::path& path,
                          absl::FunctionRef<absl::Status(Append)> write_contents) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.is_open()) return CannotWrite();
  RETURN_IF_ERROR(write_contents([&](std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(write(file.number(), bytes.data(), bytes.size()));
      if (count < 0) return CannotWrite();
      bytes.remove_prefix(count);
    }
    return absl::OkStatus();
  }));
  return Check(fsync(file.number()));
}

}  // namespace

std::set<std::string> Repository::ModelNames() const {
  std::set<std::string> names;
  for (const fs::path& root : roots_) {
    for (std::string& name : Subfolders(root).value_or(std::vector<std::string>())) {
      if (CheckModelName(name).ok()) names.insert(std::move(name));
    }
  }
  return names;
}

absl::Status Repository::CheckReadable() const {
  for (const fs::path& root : roots_) {
    std::error_code error;
    const fs::directory_iterator listing(root, error);
    if (!error) continue;
    return Error(Reason::kInvalidFile, "cannot read the model repository {:?}: {}", root.string(),
                 error.message());
  }
  return absl::OkStatus();
}

absl::StatusOr<fs::path> Repository::Find(const std::string& name) const {
  RETURN_IF_ERROR(CheckModelName(name));
  std::vector<fs::path> found;
  for (const fs::path& root : roots_) {
    std::error_code ignored;
    if (fs::is_directory(root / name, ignored)) found.push_back(root / name);
  }
  if (found.size() == 1) return found.front();
  if (found.empty()) return Error(Reason::kNetworkNotFound, "it is in no model repository");
  return Error(Reason::kInvalidFile, "it is in {} model repositories", found.size());
}

absl::StatusOr<fs::path> Repository::FindOrPlace(const std::string& name) const {
  if (roots_.empty()) {
    return Error(Reason::kInvalidRequest, "the server was started with no --model-repository");
  }
  absl::StatusOr<fs::path> found = Find(name);
  if (absl::IsNotFound(found.status())) return roots_.front() / name;
  return found;
}

absl::StatusOr<int64_t> AddVersion(const fs::path& model_folder, std::string_view file_name,
                                   absl::FunctionRef<absl::Status(Append)> write_contents) {
  // Servers may share a repository. The lock ends with its process, so whatever is staged while we
  // hold it was left by a crash.
  const fs::path root = model_folder.parent_path();
  const Descriptor lock(OpenFolder(root));
  if (!lock.is_open()) return CannotWrite();
  RETURN_IF_ERROR(Check(TEMP_FAILURE_RETRY(flock(lock.number(), LOCK_EX))));

  ASSIGN_OR_RETURN(const std::vector<int64_t> versions,
                   ModelFiles::InFolder(model_folder).Versions());
  if (!versions.empty() && versions.back() == INT64_MAX) {
    return Error(Reason::kInvalidFile, "no version can follow {}", versions.back());
  }
  const int64_t version = versions.empty() ? 1 : versions.back() + 1;

  // A new model appears together with its first version. An old one may be a volume of its own.
  std::error_code ignored;
  const bool is_new = !fs::is_directory(model_folder, ignored);
  const fs::path target = is_new ? model_folder : model_folder / std::to_string(version);
  const fs::path staging = target.parent_path() / kStagingFolder;
  const fs::path version_folder = is_new ? staging / std::to_string(version) : staging;
  fs::remove_all(staging, ignored);
  const absl::Cleanup remove_staging = [&] { fs::remove_all(staging, ignored); };

  RETURN_IF_ERROR(Check(mkdir(staging.c_str(), 0777)));
  if (is_new) RETURN_IF_ERROR(Check(mkdir(version_folder.c_str(), 0777)));
  RETURN_IF_ERROR(WriteAndSync(version_folder / file_name, write_contents));
  RETURN_IF_ERROR(SyncFolder(version_folder));
  if (is_new) RETURN_IF_ERROR(SyncFolder(staging));
  RETURN_IF_ERROR(Check(std::rename(staging.c_str(), target.c_str())));
  RETURN_IF_ERROR(SyncFolder(target.parent_path()));
  return version;
}

}  // namespace opserve::serving
