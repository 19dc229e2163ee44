// A file, or bytes in memory, read in parts straight to where they are needed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "kernels/core/status.h"

namespace opserve {

// Copies share what they read. Thread-safe.
class ByteSource {
 public:
  ByteSource() : ByteSource(std::string_view()) {}
  // The bytes outlive it.
  ByteSource(std::string_view bytes);  // NOLINT(google-explicit-constructor)

  // A file is never mapped: that would crash the server if it were overwritten meanwhile. Errors
  // are kInvalidFile, and call it `name`.
  static absl::StatusOr<ByteSource> Open(const std::filesystem::path& path,
                                         const std::string& name);

  int64_t size() const { return size_; }

  // The range lies within size(). Fails if the file has changed since it was opened.
  absl::Status Read(int64_t offset, std::span<std::byte> to) const { return read_(offset, to); }
  // Fewer than `count` where the source ends sooner.
  absl::StatusOr<std::string> ReadString(int64_t offset, int64_t count) const;

 private:
  int64_t size_;
  std::function<absl::Status(int64_t offset, std::span<std::byte> to)> read_;
};

absl::Status CannotRead(std::string_view name, std::string_view cause);

}  // namespace opserve
