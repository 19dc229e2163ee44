#include "server/import/common/extents.h"

#include <algorithm>
#include <bit>
#include <filesystem>

namespace opserve::model_import {

static_assert(std::endian::native == std::endian::little, "a file's bytes are used as they are");

absl::StatusOr<ByteSource> FindFile(const std::string& location, const Source& source) {
  const std::filesystem::path path = location;
  if (path.is_absolute() || std::ranges::count(path, "..") > 0) {
    return Error(Reason::kInvalidFile, "its external data {:?} lies outside the model's folder",
                 location);
  }
  const auto file = source.files.find(location);
  if (file != source.files.end()) return file->second;
  if (source.find_file) return source.find_file(location);
  return Error(Reason::kInvalidFile, "its external data {:?} was not sent", location);
}

absl::StatusOr<Extent> ExtentOf(ByteSource file, std::string_view location, uint64_t offset,
                                uint64_t length) {
  const auto size = static_cast<uint64_t>(file.size());
  if (offset > size || length > size - offset) {
    return Error(
        Reason::kInvalidFile,
        "its external data {:?} is cut off: it has {} bytes, and {} are needed from byte {}",
        location, size, length, offset);
  }
  return Extent{std::move(file), static_cast<int64_t>(offset), static_cast<int64_t>(length)};
}

absl::Status CheckElements(const TensorType& type, absl::Span<const Extent> parts) {
  int64_t size = 0;
  for (const Extent& part : parts) size += part.size;
  if (size == type.byte_size()) return absl::OkStatus();
  return Error(Reason::kInvalidFile, "{} needs {} bytes, got {}", type, type.byte_size(), size);
}

absl::StatusOr<Tensor> ReadElements(const TensorType& type, absl::Span<const Extent> parts,
                                    const Source& source) {
  RETURN_IF_ERROR(CheckElements(type, parts));
  ASSIGN_OR_RETURN(Tensor tensor, source.allocate(type));
  std::byte* next = tensor.data();
  for (const auto& [file, offset, size] : parts) {
    RETURN_IF_ERROR(file.Read(offset, {next, static_cast<size_t>(size)}));
    next += size;
  }
  if (type.dtype == DType::kBool) {
    for (uint8_t& byte : tensor.elements<uint8_t>()) byte = byte != 0;
  }
  return tensor;
}

}  // namespace opserve::model_import
