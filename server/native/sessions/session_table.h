// The live sessions, and their leases.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "server/native/sessions/session.h"

namespace opserve {

struct SessionPolicy {
  std::chrono::duration<double> lease = std::chrono::minutes(1);
  int64_t quota_bytes = INT64_MAX;
  size_t max_sessions = 4096;
  SharedCapacity shared;
};

// Thread-safe. It reads no clock: callers say what time it is.
class SessionTable {
 public:
  using Time = std::chrono::steady_clock::time_point;

  static constexpr std::chrono::milliseconds kMaxSweepInterval{500};

  struct Usage {
    int64_t sessions = 0, tensors = 0, bytes = 0;
  };

  // `first_own_id` is as in Session.
  SessionTable(SessionPolicy policy, uint64_t first_own_id)
      : policy_(policy), first_own_id_(first_own_id) {}

  const SessionPolicy& policy() const { return policy_; }
  SharedQuotas& quotas() const { return *quotas_; }

  // Returns an id that cannot be guessed. To any other owner, the session does not exist. It counts
  // towards the quotas of `client`.
  absl::StatusOr<std::string> Create(const std::string& owner, Time now,
                                     const std::string& client = {});
  // Renews the lease. It does not run out while the result is held, however long a call takes.
  absl::StatusOr<std::shared_ptr<Session>> Find(const std::string& id, const std::string& owner,
                                                Time now);
  absl::Status Delete(const std::string& id, const std::string& owner);
  // Deletes the sessions whose leases have run out, and returns how many. To be called at least
  // every kMaxSweepInterval: a longer gap is taken for a pause of the server, in which no renewal
  // could be heard, and uses up next to nothing of a lease.
  int Expire(Time now);

  Usage usage() const;

 private:
  struct Entry {
    std::shared_ptr<Session> session;
    std::string owner;
    Time counted_until;
    std::chrono::duration<double> silence{};  // Since its last use, without the server's pauses.
  };

  static std::string RandomDigits(int words);
  absl::Status NoSuchSession(const std::string& id) const;

  const SessionPolicy policy_;
  const uint64_t first_own_id_;
  const std::shared_ptr<SharedQuotas> quotas_ =
      std::make_shared<SharedQuotas>(policy_.shared, policy_.max_sessions);
  const std::string process_id_ = RandomDigits(1);  // Every session's id starts with it.
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace opserve
