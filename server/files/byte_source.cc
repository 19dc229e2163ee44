#include "server/files/byte_source.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "server/files/descriptor.h"

namespace opserve {
namespace {

absl::Status FromErrno(std::string_view name) {
  return CannotRead(name, std::generic_category().message(errno));
}

auto VersionOf(const struct stat& file) {
  return std::tuple(file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
}

}  // namespace

absl::Status CannotRead(std::string_view name, std::string_view cause) {
  return Error(Reason::kInvalidFile, "cannot read {:?}: {}", name, cause);
}

ByteSource::ByteSource(std::string_view bytes)
    : size_(std::ssize(bytes)), read_([bytes](int64_t offset, std::span<std::byte> to) {
        std::ranges::copy(std::as_bytes(std::span(bytes.substr(offset, to.size()))), to.begin());
        return absl::OkStatus();
      }) {}

absl::StatusOr<ByteSource> ByteSource::Open(const std::filesystem::path& path,
                                            const std::string& name) {
  // Opening a pipe would wait for a writer.
  auto file = std::make_shared<Descriptor>(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat opened{};
  if (!file->is_open() || fstat(file->number(), &opened) != 0) return FromErrno(name);
  if (!S_ISREG(opened.st_mode)) return CannotRead(name, "it is not a regular file");
  ByteSource source;
  source.size_ = opened.st_size;
  source.read_ = [file, name, opened](int64_t offset, std::span<std::byte> to) {
    while (!to.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(pread(file->number(), to.data(), to.size(), offset));
      if (count < 0) return FromErrno(name);
      if (count == 0) break;
      to = to.subspan(count);
      offset += count;
    }
    struct stat now{};
    if (fstat(file->number(), &now) != 0) return FromErrno(name);
    if (to.empty() && VersionOf(now) == VersionOf(opened)) return absl::OkStatus();
    return CannotRead(name, "it changed while it was being read");
  };
  return source;
}

absl::StatusOr<std::string> ByteSource::ReadString(int64_t offset, int64_t count) const {
  std::string bytes(std::min(count, size_ - offset), '\0');
  RETURN_IF_ERROR(Read(offset, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

}  // namespace opserve
