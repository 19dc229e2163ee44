#include "server/quota/quota.h"

#include <absl/numeric/int128.h>

#include <algorithm>

namespace opserve {
namespace {

absl::Status QueueFull(std::string_view unit, std::string_view flag, const Quota::Shortage& at) {
  if (at.is_full()) {
    return Error(Reason::kQueueFull,
                 "the server has {} of its limit of {} {}, and no room for {} more; try again, or "
                 "raise {}",
                 at.used, at.limit, unit, at.wanted, flag);
  }
  return Error(Reason::kQueueFull,
               "this caller has {} of the server's limit of {} {}, and the rest is kept for "
               "others; try again, or raise {}",
               at.owned, at.limit, unit, flag);
}

}  // namespace

absl::Status Quota::Reservation::GrowTo(int64_t amount) {
  if (amount <= amount_) return absl::OkStatus();
  const Rules& rules = quota_.rules_;
  if (amount <= rules.exempt) {
    amount_ = amount;
    return absl::OkStatus();
  }
  std::unique_lock lock(quota_.mutex_);
  const auto found = quota_.used_by_owner_.find(owner_);
  const int64_t owned = found != quota_.used_by_owner_.end() ? found->second : 0;
  const int64_t limit = rules.limit(), used = quota_.used_, free = limit - used;
  const int64_t allowed =
      std::max<int64_t>(std::min(free, quota_.ShareOf(free + owned, owner_) - owned), 0);
  const int64_t before = counted_, wanted = amount - before;
  const bool may_overdraw =
      rules.overdraft != nullptr && owned == before && (wanted <= free || used == before);
  if (wanted > allowed && !may_overdraw) return rules.refuse({wanted, allowed, owned, used, limit});
  SetCounted(before + std::min(wanted, allowed));
  lock.unlock();

  if (const int64_t excess = amount - counted_; excess > 0 || overdraft_) {
    if (!overdraft_) overdraft_.emplace(*rules.overdraft);
    if (const absl::Status status = overdraft_->GrowTo(excess); !status.ok()) {
      lock.lock();
      SetCounted(before);
      return Error(Reason::kQueueFull, "{}; beyond that limit, {}",
                   rules.refuse({wanted, allowed, owned, used, limit}).message(), status.message());
    }
    overdraft_->ShrinkTo(excess);
  }
  amount_ = amount;
  return absl::OkStatus();
}

void Quota::Reservation::Force(int64_t amount) {
  overdraft_.reset();
  amount_ = amount;
  const std::lock_guard lock(quota_.mutex_);
  SetCounted(amount);
}

void Quota::Reservation::ShrinkTo(int64_t amount) {
  amount_ = std::min(amount_, amount);
  if (overdraft_) overdraft_->ShrinkTo(amount_ - counted_);
  if (amount_ >= counted_) return;
  const std::lock_guard lock(quota_.mutex_);
  SetCounted(amount_);
}

void Quota::Reservation::SetCounted(int64_t counted) {
  const int64_t change = counted - std::exchange(counted_, counted);
  quota_.used_ += change;
  const auto entry = quota_.used_by_owner_.try_emplace(owner_).first;
  entry->second += change;
  if (entry->second == 0) quota_.used_by_owner_.erase(entry);
}

Quota::Quota(int64_t limit, std::string unit, std::string flag, int64_t exempt, Device* overdraft)
    : Quota({.limit = [limit] { return limit; },
             .refuse = std::bind_front(QueueFull, std::move(unit), std::move(flag)),
             .exempt = exempt,
             .overdraft = overdraft}) {}

absl::StatusOr<std::unique_ptr<Quota::Reservation>> Quota::Reserve(const std::string& owner,
                                                                   int64_t amount) {
  auto reservation = std::make_unique<Reservation>(*this, owner);
  RETURN_IF_ERROR(reservation->GrowTo(amount));
  return reservation;
}

int64_t Quota::used() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

// Rounds down, so that some is left, but not to nothing, or the last one would go unused.
int64_t Quota::ShareOf(int64_t amount, const std::string& owner) const {
  if (owner.empty()) return amount;
  const absl::int128 share = absl::int128(amount) * rules_.share_percent / 100;
  return std::max<int64_t>(static_cast<int64_t>(share), 1);
}

}  // namespace opserve
