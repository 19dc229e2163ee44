#include "server/import/mindir/checkpoint.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <google/protobuf/io/coded_stream.h>
#include <zlib.h>

#include <algorithm>

#include "kernels/compiler/network_limits.h"

namespace opserve::mindir_import {
namespace {

using Array = file::Checkpoint::Array;
using model_import::Extent;
using model_import::Range;

constexpr std::string_view kWeightFields[] = {"opserve.mindspore_files.Checkpoint.Entry.array",
                                              "opserve.mindspore_files.Checkpoint.Array.elements"};

absl::Status Corrupt() {
  return Error(Reason::kInvalidFile, "it is not a .ckpt file, or it is cut off or corrupt");
}

bool PointAt(int /*field*/, Range payload, google::protobuf::Message& message) {
  auto& array = google::protobuf::DynamicCastMessage<Array>(message);
  if (array.has_elements()) return false;
  array.set_offset(payload.begin);
  array.set_length(payload.size());
  return true;
}

// Where the entries end. If a checksum follows them, it must be right.
absl::StatusOr<int64_t> EndOfEntries(const ByteSource& bytes, const Source& source) {
  constexpr std::string_view kMark = "crc_num";
  constexpr int64_t kTrailerBytes = kMark.size() + 10, kPartBytes = 1 << 20;
  const int64_t end = bytes.size() - kTrailerBytes;
  if (end < 0) return bytes.size();
  ASSIGN_OR_RETURN(const std::string trailer, bytes.ReadString(end, kTrailerBytes));
  if (!trailer.starts_with(kMark)) return bytes.size();
  uint32_t stored = 0;
  for (const char byte : trailer) stored = stored << 8 | static_cast<uint8_t>(byte);
  uLong checksum = 0;
  for (int64_t at = 0; at < end; at += kPartBytes) {
    RETURN_IF_ERROR(source.may_go_on());
    ASSIGN_OR_RETURN(const std::string part, bytes.ReadString(at, std::min(kPartBytes, end - at)));
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  if (checksum == stored) return end;
  return Error(Reason::kInvalidFile, "it is corrupt: its checksum is wrong");
}

// The contents of the entry whose tag is at `offset`.
absl::StatusOr<Range> EntryAt(const ByteSource& bytes, int64_t offset, int64_t end) {
  constexpr int64_t kLongestHead = 6;
  constexpr uint32_t kEntryTag = file::Checkpoint::kEntriesFieldNumber << 3 | 2;
  ASSIGN_OR_RETURN(const std::string head, bytes.ReadString(offset, kLongestHead));
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(head.data()),
                                               static_cast<int>(head.size()));
  int length = 0;
  if (input.ReadTag() != kEntryTag || !input.ReadVarintSizeAsInt(&length)) return Corrupt();
  const int64_t begin = offset + input.CurrentPosition();
  if (length > end - begin) return Corrupt();
  return Range{begin, begin + length};
}

}  // namespace

absl::Status Checkpoint::Parse(const ByteSource& bytes, const Source& source,
                               model_import::MemoryForecast& forecast) {
  constexpr int64_t kBytesPerEntry = 1024;
  RETURN_IF_ERROR(CheckIsPlain(bytes));
  ASSIGN_OR_RETURN(const int64_t end, EndOfEntries(bytes, source));
  const model_import::MessageFormat format{kWeightFields, PointAt, Corrupt()};
  model_import::MessageReader reader(bytes, format, source, forecast);
  for (int64_t offset = 0; offset < end;) {
    RETURN_IF_ERROR(CheckNameCount(entries_.size() + 1));
    RETURN_IF_ERROR(forecast.Add(kBytesPerEntry));
    ASSIGN_OR_RETURN(const Range range, EntryAt(bytes, offset, end));
    RETURN_IF_ERROR(reader.Parse(range, entries_.emplace_back()));
    RETURN_IF_ERROR(Add(entries_.back(), range, bytes));
    offset = range.end;
  }
  return Complete();
}

absl::Status Checkpoint::Add(const Entry& entry, Range range, const ByteSource& bytes) {
  const Array& array = entry.array();
  if (entry.name().empty() || (!entry.has_hash_table() && !array.has_dtype())) return Corrupt();
  RETURN_IF_ERROR(CheckNameLength(entry.name()));
  if (array.dtype() == "str" || array.dtype() == "random_op") return absl::OkStatus();

  Parameter parameter{entry.name(),
                      entry.has_hash_table() ? "hash table" : absl::AsciiStrToLower(array.dtype())};
  if (const std::optional<DType> dtype = DTypeNamed(parameter.dtype)) {
    parameter.type = {*dtype, {array.sizes().begin(), array.sizes().end()}};
  }
  if (parameters_.empty() || parameters_.back().name != parameter.name) {
    parameters_.push_back(std::move(parameter));
  } else if (parameters_.back().type != parameter.type) {
    return Error(Reason::kInvalidFile, "the parts of parameter {:?} have different types",
                 parameter.name);
  }
  const std::string_view elements = array.elements();
  Extent part{elements, 0, std::ssize(elements)};
  if (array.has_length()) {
    ASSIGN_OR_RETURN(part, model_import::ExtentOf(bytes, "", array.offset(), array.length()));
    if (part.offset < range.begin || part.offset + part.size > range.end) return Corrupt();
  }
  parameters_.back().parts.push_back(std::move(part));
  return absl::OkStatus();
}

absl::Status Checkpoint::Complete() {
  absl::flat_hash_set<std::string_view> names;
  for (auto& [name, dtype, type, parts] : parameters_) {
    if (!names.insert(name).second) {
      return Error(Reason::kInvalidFile, "it has the parameter {:?} twice", name);
    }
    if (!type) continue;
    if (type->shape == Dims{0} && parts[0].size > 0) type->shape.clear();
    absl::Status status = ValidateType(*type);
    if (status.ok()) status = model_import::CheckElements(*type, parts);
    if (!status.ok()) return WithContext(status, fmt::format("parameter {:?}", name));
  }
  return absl::OkStatus();
}

}  // namespace opserve::mindir_import
