// What clients hold of the things that sessions share, over all of their sessions.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "server/quota/quota.h"

namespace opserve {

struct SharedCapacity {
  int client_share_percent = 100;
  // For what describes networks and tensors, which is outside every device's budget.
  int64_t metadata_bytes = INT64_MAX;
};

// An amount, held until the last copy is destroyed.
using Hold = std::shared_ptr<Quota::Reservation>;

class SharedQuotas;

// One client's way to the quotas. Thread-safe. The default has no limits, and its holds are null.
class Account {
 public:
  Account() = default;

  absl::StatusOr<Hold> HoldMemory(int64_t bytes, const Device& device) const;
  absl::StatusOr<Hold> HoldMetadata(int64_t bytes) const;

 private:
  friend class SharedQuotas;

  absl::StatusOr<Hold> HoldOf(Quota& quota, int64_t amount) const;

  std::shared_ptr<SharedQuotas> quotas_;
  std::string client_;
  Hold session_;
};

// Thread-safe. It must be owned by a shared pointer, which its accounts and their holds share.
class SharedQuotas : public std::enable_shared_from_this<SharedQuotas> {
 public:
  SharedQuotas(const SharedCapacity& capacity, int64_t max_sessions);

  // For a new session, which counts for as long as the account lives.
  absl::StatusOr<Account> Open(const std::string& client);
  // For what a request holds outside any session.
  Account AccountOf(const std::string& client);

  int64_t metadata_bytes() const { return metadata_.used(); }

 private:
  friend class Account;

  Quota& MemoryOn(const Device& device);

  const int owner_percent_;
  Quota sessions_, metadata_;
  std::mutex mutex_;
  std::map<const Device*, Quota> memory_;
};

}  // namespace opserve
