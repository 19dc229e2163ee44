// What clients hold of the things that they share, over all of their sessions.
//
// A client may hold a fixed share of what the others leave. One that is alone gets most of the
// server, and however much it asks for, some is left for the next.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "kernels/core/device.h"

namespace opserve {

struct SharedCapacity {
  int client_share_percent = 100;
  // For what describes networks and tensors, which is outside every device's budget.
  int64_t metadata_bytes = INT64_MAX;
};

// An amount, held until the last copy is destroyed.
using Hold = std::shared_ptr<void>;

class Books;

// The way to one client's entries. Thread-safe. The default has no limits.
class Account {
 public:
  Account() = default;

  absl::StatusOr<Hold> HoldMemory(int64_t bytes, const Device& device) const;
  absl::StatusOr<Hold> HoldMetadata(int64_t bytes) const;

 private:
  friend class Ledgers;

  std::shared_ptr<Books> books_;
  std::string client_;
  Hold session_;
};

// Thread-safe. Accounts and holds may outlive it.
class Ledgers {
 public:
  Ledgers(const SharedCapacity& capacity, size_t max_sessions);

  // For a new session, which counts for as long as the account lives.
  absl::StatusOr<Account> Open(const std::string& client) const;
  // For what a request holds outside any session.
  Account AccountOf(const std::string& client) const;

 private:
  const std::shared_ptr<Books> books_;
};

}  // namespace opserve
