#include "server/state/ledger.h"

#include <absl/numeric/int128.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "kernels/core/shape.h"

namespace opserve {
namespace {

// The amounts of one thing.
struct Ledger {
  int64_t total = 0;
  std::map<std::string, int64_t> by_client;
};

}  // namespace

class Books : public std::enable_shared_from_this<Books> {
 public:
  // Words a refusal, given how much more the client may hold, and how much the ledger has free.
  using Refuse = absl::FunctionRef<absl::Status(int64_t allowed, int64_t free)>;

  Books(const SharedCapacity& capacity, int64_t max_sessions)
      : capacity_(capacity), max_sessions_(max_sessions) {}

  absl::StatusOr<Hold> HoldSession(const std::string& client) {
    const auto refuse = [&](int64_t, int64_t free) {
      if (free <= 0) {
        return Error(Reason::kLimitExceeded,
                     "the server has its limit of {} sessions (--max-sessions)", max_sessions_);
      }
      return Error(Reason::kLimitExceeded,
                   "this client has its share of the server's {} sessions; delete some, or raise "
                   "--max-sessions or --client-share",
                   max_sessions_);
    };
    const std::lock_guard lock(mutex_);
    return Enter(sessions_, max_sessions_, client, 1, refuse);
  }

  absl::StatusOr<Hold> HoldMemory(const std::string& client, int64_t bytes, const Device& device) {
    const auto refuse = [&](int64_t allowed, int64_t) {
      return Error(Reason::kQuotaExceeded,
                   "{} of {} memory is needed, but {} of this client's quota is free, over all of "
                   "its sessions; release tensors, or raise --memory-limit or --client-share",
                   FormatBytes(bytes), device.name(), FormatBytes(allowed));
    };
    const std::lock_guard lock(mutex_);
    return Enter(memory_[&device], device.shared_bytes(), client,
                 RoundUp(std::max<int64_t>(bytes, 1), Device::kAlignment), refuse);
  }

  absl::StatusOr<Hold> HoldMetadata(const std::string& client, int64_t bytes) {
    const auto refuse = [&](int64_t allowed, int64_t) {
      return Error(Reason::kQuotaExceeded,
                   "describing this takes {}, but {} of this client's quota for that is free; "
                   "release networks or tensors, or raise --metadata-limit or --client-share",
                   FormatBytes(bytes), FormatBytes(allowed));
    };
    const std::lock_guard lock(mutex_);
    return Enter(metadata_, capacity_.metadata_bytes, client, bytes, refuse);
  }

 private:
  // Rounds down, so that some is left, but not to nothing, or the last session would go unused.
  int64_t ShareOf(int64_t amount) const {
    const absl::int128 share = absl::int128(amount) * capacity_.client_share_percent / 100;
    return std::max<int64_t>(static_cast<int64_t>(share), 1);
  }

  // Needs `mutex_`. `amount` is positive.
  absl::StatusOr<Hold> Enter(Ledger& ledger, int64_t capacity, const std::string& client,
                             int64_t amount, Refuse refuse) {
    const auto found = ledger.by_client.find(client);
    const int64_t held = found != ledger.by_client.end() ? found->second : 0;
    const int64_t free = capacity - ledger.total;
    const int64_t allowed = std::min(free, ShareOf(free + held) - held);
    if (amount > allowed) return refuse(std::max<int64_t>(allowed, 0), free);

    const auto entry = ledger.by_client.try_emplace(found, client);
    entry->second += amount;
    ledger.total += amount;
    return Hold(this, [self = shared_from_this(), &ledger, entry, amount](void*) {
      const std::lock_guard lock(self->mutex_);
      ledger.total -= amount;
      entry->second -= amount;
      if (entry->second == 0) ledger.by_client.erase(entry);
    });
  }

  const SharedCapacity capacity_;
  const int64_t max_sessions_;

  std::mutex mutex_;
  Ledger sessions_, metadata_;
  std::map<const Device*, Ledger> memory_;
};

absl::StatusOr<Hold> Account::HoldMemory(int64_t bytes, const Device& device) const {
  if (books_ == nullptr) return Hold();
  return books_->HoldMemory(client_, bytes, device);
}

absl::StatusOr<Hold> Account::HoldMetadata(int64_t bytes) const {
  if (books_ == nullptr) return Hold();
  return books_->HoldMetadata(client_, bytes);
}

Ledgers::Ledgers(const SharedCapacity& capacity, size_t max_sessions)
    : books_(std::make_shared<Books>(capacity, static_cast<int64_t>(max_sessions))) {}

absl::StatusOr<Account> Ledgers::Open(const std::string& client) const {
  Account account = AccountOf(client);
  ASSIGN_OR_RETURN(account.session_, books_->HoldSession(client));
  return account;
}

Account Ledgers::AccountOf(const std::string& client) const {
  Account account;
  account.books_ = books_;
  account.client_ = client;
  return account;
}

}  // namespace opserve
