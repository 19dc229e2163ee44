#include "server/inference/core/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <system_error>

namespace opserve::serving {
namespace {

bool Fits(uint64_t offset, uint64_t size, uint64_t capacity) {
  return offset <= capacity && size <= capacity - offset;
}

absl::Status Refused(const Region& region, std::string_view cause) {
  return Error(Reason::kInvalidRequest, "shared memory region {:?}: {}", region.name, cause);
}

// `transfer` is pread or pwrite.
template <typename Byte>
absl::Status Transfer(const Region& region, std::span<Byte> bytes, auto transfer) {
  if (bytes.size() > region.byte_size) {
    return Refused(region, fmt::format("the tensor has {} bytes, but shared_memory_byte_size is {}",
                                       bytes.size(), region.byte_size));
  }
  for (auto at = static_cast<off_t>(region.offset); !bytes.empty();) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(transfer(region.object->number(), bytes.data(), bytes.size(), at));
    if (count < 0) return Refused(region, std::generic_category().message(errno));
    if (count == 0) return Refused(region, "it has shrunk since it was registered");
    bytes = bytes.subspan(count);
    at += count;
  }
  return absl::OkStatus();
}

bool Matches(const std::pair<std::string, std::string>& place, const std::string& owner,
             const std::string& name) {
  return place.first == owner && (name.empty() || place.second == name);
}

absl::Status TurnedOff() {
  return Error(Reason::kInvalidRequest,
               "shared memory is off; start the server with --allow-client-shm");
}

absl::Status TooManyRegions(const Quota::Shortage& at) {
  if (at.is_full()) {
    return Error(Reason::kLimitExceeded, "at most {} regions can be registered, a fixed limit",
                 at.limit);
  }
  return Error(Reason::kLimitExceeded,
               "this caller has {} of the fixed limit of {} regions, and the rest is kept for "
               "others",
               at.owned, at.limit);
}

}  // namespace

SharedMemory::SharedMemory(bool is_allowed)
    : is_allowed_(is_allowed),
      places_({.limit = [] { return kMaxRegions; }, .refuse = TooManyRegions}) {}

absl::Status Region::Read(std::span<std::byte> bytes) const {
  return Transfer(*this, bytes, pread);
}

absl::Status Region::Write(std::span<const std::byte> bytes) const {
  return Transfer(*this, bytes, pwrite);
}

absl::Status SharedMemory::Register(const std::string& owner, const std::string& name,
                                    const std::string& key, uint64_t offset, uint64_t byte_size) {
  if (!is_allowed_) return TurnedOff();
  if (std::max(name.size(), key.size()) > kMaxNameBytes) {
    return Error(Reason::kLimitExceeded,
                 "a region's name or key passes the fixed limit of {} bytes", kMaxNameBytes);
  }
  Region region{name, key, offset, byte_size};
  if (name.empty()) return Refused(region, "it needs a name");
  if (key.find('\0') != std::string::npos) return Refused(region, "its key holds a null byte");
  region.object = std::make_shared<Descriptor>(shm_open(key.c_str(), O_RDWR, 0));
  struct stat object{};
  if (!region.object->is_open() || fstat(region.object->number(), &object) != 0) {
    return Refused(
        region, fmt::format("cannot open {:?}: {}", key, std::generic_category().message(errno)));
  }
  if (!Fits(offset, byte_size, object.st_size)) {
    return Refused(region, fmt::format("{:?} has {} bytes, and {} are asked for from byte {}", key,
                                       object.st_size, byte_size, offset));
  }
  region.identity = {object.st_dev, object.st_ino};

  const std::lock_guard lock(mutex_);
  if (regions_.contains({owner, name})) return Refused(region, "it is already registered");
  for (const auto& [place, other] : regions_) {
    if (place.first != owner && other.region.identity == region.identity) {
      return Refused(region, fmt::format("another client has registered {:?}", key));
    }
  }
  ASSIGN_OR_RETURN(auto place, places_.Reserve(owner));
  regions_.emplace(std::pair(owner, name), Entry{std::move(region), std::move(place)});
  return absl::OkStatus();
}

void SharedMemory::Unregister(const std::string& owner, const std::string& name) {
  const std::lock_guard lock(mutex_);
  std::erase_if(regions_, [&](const auto& entry) { return Matches(entry.first, owner, name); });
}

absl::StatusOr<std::vector<Region>> SharedMemory::List(const std::string& owner,
                                                       const std::string& name) const {
  const std::lock_guard lock(mutex_);
  std::vector<Region> regions;
  for (const auto& [place, entry] : regions_) {
    if (Matches(place, owner, name)) regions.push_back(entry.region);
  }
  if (name.empty() || !regions.empty()) return regions;
  return Error(Reason::kTensorNotFound, "no shared memory region {:?} is registered", name);
}

absl::StatusOr<Region> SharedMemory::Find(const std::string& owner, const std::string& name,
                                          uint64_t offset, uint64_t byte_size) const {
  if (!is_allowed_) return TurnedOff();
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find({owner, name});
  if (found == regions_.end()) return Refused({.name = name}, "it is not registered");
  Region part = found->second.region;
  if (!Fits(offset, byte_size, part.byte_size)) {
    return Refused(part, fmt::format("it has {} bytes, and {} are asked for from byte {}",
                                     part.byte_size, byte_size, offset));
  }
  part.offset += offset;
  part.byte_size = byte_size;
  return part;
}

}  // namespace opserve::serving
