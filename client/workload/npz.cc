#include "client/workload/npz.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/strip.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <climits>
#include <sstream>

#include "client/lib/bridge.h"
#include "kernels/core/npy.h"

namespace opserve::client::workload {
namespace {

using internal::Throw;

// In a field of 32 bits, this says that the value is among the ZIP64 fields.
constexpr uint64_t kInZip64 = UINT32_MAX;

[[noreturn]] void ThrowCorrupt() {
  Throw(Reason::kInvalidFile, "it is not a .npz archive, or it is cut off or corrupt");
}

std::string_view Part(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) ThrowCorrupt();
  return bytes.substr(offset, size);
}

// Little-endian.
uint64_t NumberAt(std::string_view bytes, uint64_t offset, int width) {
  const std::string_view digits = Part(bytes, offset, width);
  uint64_t number = 0;
  for (int i = width - 1; i >= 0; --i) number = number << 8 | static_cast<uint8_t>(digits[i]);
  return number;
}

// From the record with this signature to the end of the archive.
std::string_view RecordAt(std::string_view archive, uint64_t offset, std::string_view signature) {
  if (Part(archive, offset, signature.size()) != signature) ThrowCorrupt();
  return archive.substr(offset);
}

std::string_view CentralDirectory(std::string_view archive) {
  constexpr size_t kLocatorBytes = 20;
  const size_t end = archive.rfind("PK\5\6");
  if (end == std::string_view::npos) ThrowCorrupt();
  if (end < kLocatorBytes || !archive.substr(end - kLocatorBytes).starts_with("PK\6\7")) {
    return Part(archive, NumberAt(archive, end + 16, 4), NumberAt(archive, end + 12, 4));
  }
  const std::string_view end64 =
      RecordAt(archive, NumberAt(archive, end - kLocatorBytes + 8, 8), "PK\6\6");
  return Part(archive, NumberAt(end64, 48, 8), NumberAt(end64, 40, 8));
}

struct Member {
  std::string_view name;
  uint64_t method, checksum, size, stored_size, header_offset;
};

// Takes the first entry off `directory`.
Member TakeMember(std::string_view& directory) {
  constexpr uint64_t kFixedBytes = 46, kZip64Tag = 1;
  const std::string_view entry = RecordAt(directory, 0, "PK\1\2");
  const auto at = [&](uint64_t offset, int width) { return NumberAt(entry, offset, width); };
  Member member{
      Part(entry, kFixedBytes, at(28, 2)), at(10, 2), at(16, 4), at(24, 4), at(20, 4), at(42, 4)};
  std::string_view extras = Part(entry, kFixedBytes + at(28, 2), at(30, 2));
  while (!extras.empty()) {
    const std::string_view field = Part(extras, 4, NumberAt(extras, 2, 2));
    uint64_t next = 0;
    for (uint64_t* value : {&member.size, &member.stored_size, &member.header_offset}) {
      if (NumberAt(extras, 0, 2) != kZip64Tag || *value != kInZip64) continue;
      *value = NumberAt(field, std::exchange(next, next + 8), 8);
    }
    extras.remove_prefix(4 + field.size());
  }
  directory.remove_prefix(Part(entry, 0, kFixedBytes + at(28, 2) + at(30, 2) + at(32, 2)).size());
  return member;
}

// It grows with what the data gives, and not with what the archive declares.
std::string Inflate(std::string_view deflated, uint64_t most) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  std::string contents;
  std::array<char, 1 << 16> part{};
  for (int status = Z_OK; status != Z_STREAM_END;) {
    const size_t offered = std::min<size_t>(deflated.size(), UINT_MAX);
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(deflated.data()));
    stream.avail_in = static_cast<uInt>(offered);
    stream.next_out = reinterpret_cast<Bytef*>(part.data());
    stream.avail_out = part.size();
    status = inflate(&stream, Z_NO_FLUSH);
    deflated.remove_prefix(offered - stream.avail_in);
    contents.append(part.data(), part.size() - stream.avail_out);
    if ((status != Z_OK && status != Z_STREAM_END) || contents.size() > most) ThrowCorrupt();
  }
  return contents;
}

Array ReadMember(std::string_view archive, const Member& member) {
  constexpr uint64_t kFixedBytes = 30, kStored = 0;
  if (member.method != kStored && member.method != Z_DEFLATED) {
    Throw(Reason::kInvalidFile, "it is compressed by method {}, which NumPy never uses",
          member.method);
  }
  const std::string_view header = RecordAt(archive, member.header_offset, "PK\3\4");
  const std::string_view stored = Part(
      header, kFixedBytes + NumberAt(header, 26, 2) + NumberAt(header, 28, 2), member.stored_size);
  std::string contents =
      member.method == kStored ? std::string(stored) : Inflate(stored, member.size);
  if (crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), contents.size()) !=
      member.checksum) {
    Throw(Reason::kInvalidFile, "it is corrupt: its checksum is wrong");
  }
  std::istringstream stream(std::move(contents));
  return internal::FromCore(internal::Unwrap(ReadNpy(stream)));
}

}  // namespace

std::map<std::string, Array> ParseNpz(std::string_view archive) {
  std::map<std::string, Array> arrays;
  uint64_t unclaimed = archive.size();  // Members that overlap could expand without bound.
  for (std::string_view directory = CentralDirectory(archive); !directory.empty();) {
    const Member member = TakeMember(directory);
    if (member.stored_size > unclaimed) ThrowCorrupt();
    unclaimed -= member.stored_size;
    const std::string name(absl::StripSuffix(member.name, ".npy"));
    const Array array = internal::InContext(fmt::format("array {:?}", name),
                                            [&] { return ReadMember(archive, member); });
    if (!arrays.emplace(name, array).second) {
      Throw(Reason::kInvalidFile, "it has the array {:?} twice", name);
    }
  }
  return arrays;
}

}  // namespace opserve::client::workload
