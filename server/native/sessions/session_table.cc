#include "server/native/sessions/session_table.h"

#include <algorithm>
#include <random>
#include <vector>

namespace opserve {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr int kSecretWords = 4, kDigitsOfAWord = 8;

}  // namespace

std::string SessionTable::RandomDigits(int words) {
  std::random_device random;
  std::string digits;
  while (words-- > 0) digits += fmt::format("{:0{}x}", random(), kDigitsOfAWord);
  return digits;
}

// It never quotes the id, since errors are logged.
absl::Status SessionTable::NoSuchSession(const std::string& id) const {
  if (id.starts_with(process_id_)) {
    return Error(Reason::kSessionExpired,
                 "no such session: its lease ran out, it was deleted, or it is not this caller's");
  }
  return Error(Reason::kSessionExpired,
               "no such session: the server has restarted, or is another replica than the one "
               "that made it");
}

absl::StatusOr<std::string> SessionTable::Create(const std::string& owner, Time now,
                                                 const std::string& client) {
  std::string id = process_id_ + RandomDigits(kSecretWords);
  ASSIGN_OR_RETURN(Account account, quotas_->Open(client));
  const std::lock_guard lock(mutex_);
  entries_[id] = {std::make_shared<Session>(policy_.quota_bytes, first_own_id_, std::move(account)),
                  owner, now};
  return id;
}

absl::StatusOr<std::shared_ptr<Session>> SessionTable::Find(const std::string& id,
                                                            const std::string& owner, Time now) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.owner != owner) return NoSuchSession(id);
  found->second.counted_until = now;
  found->second.silence = {};
  return found->second.session;
}

absl::Status SessionTable::Delete(const std::string& id, const std::string& owner) {
  std::shared_ptr<Session> deleted;  // Freed once the lock is released.
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.owner != owner) return NoSuchSession(id);
  deleted = std::move(found->second.session);
  entries_.erase(found);
  return absl::OkStatus();
}

int SessionTable::Expire(Time now) {
  std::vector<std::shared_ptr<Session>> expired;  // Freed once the lock is released.
  // More than nothing, so that sessions also end on a server whose sweeps are always late.
  const auto cost_of_pause = std::min<Seconds>(kMaxSweepInterval, policy_.lease / 10);
  const std::lock_guard lock(mutex_);
  for (auto each = entries_.begin(); each != entries_.end();) {
    Entry& entry = each->second;
    if (const Seconds gap = now - entry.counted_until; gap > Seconds::zero()) {
      entry.silence += gap <= kMaxSweepInterval ? gap : cost_of_pause;
      entry.counted_until = now;
    }
    if (entry.session.use_count() > 1) entry.silence = {};
    if (entry.silence < policy_.lease) {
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
