// Regions of POSIX shared memory that callers have registered, to pass tensors in.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/status.h"
#include "server/files/descriptor.h"
#include "server/quota/quota.h"

namespace opserve::serving {

// It is read and written by system calls. A mapping would crash the server if its owner shrank it.
struct Region {
  std::string name, key;
  uint64_t offset = 0, byte_size = 0;  // In the object that `key` names.
  std::shared_ptr<const Descriptor> object;
  std::pair<uint64_t, uint64_t> identity;  // The object's device and inode.

  // These two start at `offset`, and fail on more than `byte_size`.
  absl::Status Read(std::span<std::byte> bytes) const;
  absl::Status Write(std::span<const std::byte> bytes) const;
};

// Each owner has names of its own, and no two share an object. Thread-safe. A region that has been
// found stays usable after it is unregistered.
class SharedMemory {
 public:
  static constexpr size_t kMaxRegions = 512;
  static constexpr size_t kMaxNameBytes = 4096;

  explicit SharedMemory(bool is_allowed);

  absl::Status Register(const std::string& owner, const std::string& name, const std::string& key,
                        uint64_t offset, uint64_t byte_size);
  // For these two, an empty name is every region of the owner's.
  void Unregister(const std::string& owner, const std::string& name);
  absl::StatusOr<std::vector<Region>> List(const std::string& owner, const std::string& name) const;

  // A part of a region, as a region of its own.
  absl::StatusOr<Region> Find(const std::string& owner, const std::string& name, uint64_t offset,
                              uint64_t byte_size) const;

 private:
  struct Entry {
    Region region;
    std::unique_ptr<Quota::Reservation> place;
  };

  const bool is_allowed_;
  Quota places_;
  mutable std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, Entry> regions_;  // By owner and name.
};

// The regions that one request may use.
struct OwnRegions {
  const SharedMemory& all;
  const std::string& owner;
};

}  // namespace opserve::serving
