#include "server/state/session_table.h"

#include <random>
#include <vector>

namespace opserve {
namespace {

std::string RandomId() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

absl::Status NoSuchSession() {
  return Error(Reason::kSessionExpired,
               "no such session: its lease ran out, it was deleted, or the server has restarted");
}

}  // namespace

absl::StatusOr<std::string> SessionTable::Create(Time now, const std::string& client) {
  std::string id = RandomId();
  ASSIGN_OR_RETURN(Account account, ledgers_.Open(client));
  const std::lock_guard lock(mutex_);
  entries_[id] = {std::make_shared<Session>(policy_.quota_bytes, first_own_id_, std::move(account)),
                  now};
  return id;
}

absl::StatusOr<std::shared_ptr<Session>> SessionTable::Find(const std::string& id, Time now) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) return NoSuchSession();
  found->second.last_used = now;
  return found->second.session;
}

absl::Status SessionTable::Delete(const std::string& id) {
  std::unique_lock lock(mutex_);
  const auto deleted = entries_.extract(id);
  lock.unlock();  // Freeing its memory may be slow.
  return deleted ? absl::OkStatus() : NoSuchSession();
}

int SessionTable::Expire(Time now) {
  std::vector<std::shared_ptr<Session>> expired;  // Freed once the lock is released.
  const std::lock_guard lock(mutex_);
  for (auto each = entries_.begin(); each != entries_.end();) {
    Entry& entry = each->second;
    if (entry.session.use_count() > 1) entry.last_used = now;
    if (now - entry.last_used < policy_.lease) {
      ++each;
    } else {
      expired.push_back(std::move(entry.session));
      each = entries_.erase(each);
    }
  }
  return static_cast<int>(expired.size());
}

SessionTable::Usage SessionTable::usage() const {
  const std::lock_guard lock(mutex_);
  Usage usage{.sessions = std::ssize(entries_)};
  for (const auto& [id, entry] : entries_) {
    usage.tensors += entry.session->tensor_count();
    usage.bytes += entry.session->used_bytes();
  }
  return usage;
}

}  // namespace opserve
