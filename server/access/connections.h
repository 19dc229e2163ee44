// The connections of one port, bounded so that a newcomer always gets in.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "server/access/transport_limits.h"
#include "server/quota/quota.h"

namespace opserve::access {

// Thread-safe. At most `limit` connections may have calls running. With kSpare more than that open,
// idle ones are closed, so there is always one for a probe, or to carry a refusal.
class Connections {
 public:
  static constexpr int kSpare = 64;

  explicit Connections(int limit)
      : capacity_(limit + kSpare), busy_(limit, "connections in use", "--max-connections") {}

  // The socket stays its user's, who may close it without a word.
  void Add(int socket, const std::string& peer);

  // Keeps the peer's connection from being closed as idle, for as long as the result lives.
  absl::StatusOr<std::shared_ptr<void>> Use(const std::string& peer, const std::string& owner);

  void CloseAll();

 private:
  struct Entry {
    int socket = -1;
    ino_t inode = 0;    // Tells the socket from a later one with its number.
    std::string owner;  // Of its last call.
    Clock::time_point idle_since;
    int calls = 0;
    std::unique_ptr<Quota::Reservation> reservation;
  };

  void CloseIdlest();  // Needs `mutex_`.

  const size_t capacity_;
  Quota busy_;
  std::mutex mutex_;
  std::multimap<std::string, std::shared_ptr<Entry>> entries_;  // By peer, and then by age.
};

}  // namespace opserve::access
