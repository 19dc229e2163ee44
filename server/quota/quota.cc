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

using Amounts = std::map<std::string, int64_t>;

int64_t AmountOf(const Amounts& amounts, const std::string& name) {
  const auto found = amounts.find(name);
  return found != amounts.end() ? found->second : 0;
}

void Add(Amounts& amounts, const std::string& name, int64_t change) {
  const auto entry = amounts.try_emplace(name).first;
  entry->second += change;
  if (entry->second == 0) amounts.erase(entry);
}

}  // namespace

absl::Status Quota::Reservation::GrowTo(int64_t amount, int64_t credit) {
  return Grow(amount, credit, /*respects_waiters=*/true);
}

absl::Status Quota::Reservation::GrowAheadOfWaiters(int64_t amount) {
  return Grow(amount, /*credit=*/0, /*respects_waiters=*/false);
}

absl::Status Quota::Reservation::Grow(int64_t amount, int64_t credit, bool respects_waiters) {
  if (amount <= amount_) return absl::OkStatus();
  const Rules& rules = quota_.rules_;
  if (amount <= rules.exempt) {
    amount_ = amount;
    return absl::OkStatus();
  }
  std::unique_lock lock(quota_.mutex_);
  const int64_t owned = AmountOf(quota_.used_by_owner_, owner_);
  const int64_t limit = rules.limit(), used = quota_.used_, free = limit - used;
  const int64_t owner_limit = quota_.OwnerLimit(free + owned, owner_);
  int64_t allowed = std::min(free, owner_limit - owned);
  const Waiter* ahead = respects_waiters ? WaiterAhead() : nullptr;
  if (ahead != nullptr) {
    const int64_t overtaken = AmountOf(quota_.overtaken_by_owner_, owner_);
    allowed = std::min(allowed, owner_limit - ahead->amount_ - overtaken);
  }
  allowed = std::max<int64_t>(allowed, 0);
  const Cover before = cover_;
  const int64_t wanted = amount - before.counted;
  const auto refuse = [&] { return rules.refuse({wanted, allowed, owned, used, limit}); };
  const bool is_only =
      ahead == nullptr && owned == before.counted && (wanted <= free || used == before.counted);
  if (before.counted == 0) has_overtaken_ = ahead != nullptr;
  if (wanted <= allowed || (rules.overdraft != nullptr && is_only)) {
    SetCover({before.counted + std::min(wanted, allowed)});
  } else if (rules.overdraft != nullptr && MayBorrow(amount, credit, ahead)) {
    SetCover({before.counted, wanted});
  } else {
    return refuse();
  }
  lock.unlock();

  if (const int64_t excess = amount - cover_.counted; excess > 0 || overdraft_) {
    if (!overdraft_) overdraft_.emplace(*rules.overdraft);
    if (const absl::Status status = overdraft_->GrowTo(excess); !status.ok()) {
      lock.lock();
      SetCover(before);
      return Error(Reason::kQueueFull, "{}; beyond that limit, {}", refuse().message(),
                   status.message());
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
  SetCover({amount});
}

void Quota::Reservation::ShrinkTo(int64_t amount) {
  amount_ = std::min(amount_, amount);
  if (overdraft_) overdraft_->ShrinkTo(amount_ - cover_.counted);
  if (amount_ >= cover_.counted + cover_.borrowed) return;
  const int64_t counted = std::min(amount_, cover_.counted);
  const std::lock_guard lock(quota_.mutex_);
  SetCover({counted, amount_ - counted});
  quota_.WakeFirstWaiters();
}

// One that is under way must be able to finish.
const Quota::Waiter* Quota::Reservation::WaiterAhead() const {
  const auto queue = quota_.waiters_by_owner_.find(owner_);
  if (cover_.counted > 0 || queue == quota_.waiters_by_owner_.end()) return nullptr;
  const Waiter* first = queue->second.front();
  return &first->reservation_ != this ? first : nullptr;
}

// A borrower too leaves a quarter of what it finds, so a smaller one after it still gets some.
bool Quota::Reservation::MayBorrow(int64_t amount, int64_t credit, const Waiter* ahead) const {
  const int64_t wanted = amount - cover_.counted;
  const int64_t others =
      AmountOf(quota_.held_by_client_, client_) - cover_.counted - cover_.borrowed;
  const int64_t left = quota_.rules_.limit() - quota_.borrowed_ + cover_.borrowed;
  const bool is_clients_first = ahead == nullptr || ahead->reservation_.client_ != client_;
  return ((is_clients_first && others <= amount / 4) || wanted <= credit) &&
         wanted <= left - left / 4;
}

void Quota::Reservation::SetCover(Cover cover) {
  const Cover before = std::exchange(cover_, cover);
  const int64_t counted = cover.counted - before.counted,
                borrowed = cover.borrowed - before.borrowed;
  quota_.used_ += counted;
  quota_.borrowed_ += borrowed;
  Add(quota_.used_by_owner_, owner_, counted);
  if (quota_.rules_.overdraft != nullptr) Add(quota_.held_by_client_, client_, counted + borrowed);
  if (has_overtaken_) Add(quota_.overtaken_by_owner_, owner_, counted);
}

Quota::Waiter::Waiter(Reservation& reservation, int64_t amount)
    : reservation_(reservation), amount_(amount) {
  const std::lock_guard lock(reservation.quota_.mutex_);
  std::list<Waiter*>& queue = reservation.quota_.waiters_by_owner_[reservation.owner_];
  position_ = queue.insert(queue.end(), this);
}

Quota::Waiter::~Waiter() {
  Quota& quota = reservation_.quota_;
  const std::lock_guard lock(quota.mutex_);
  const auto queue = quota.waiters_by_owner_.find(reservation_.owner_);
  queue->second.erase(position_);
  if (queue->second.empty()) quota.waiters_by_owner_.erase(queue);
  quota.WakeFirstWaiters();
}

void Quota::Waiter::WaitFor(std::chrono::milliseconds timeout) {
  std::unique_lock lock(reservation_.quota_.mutex_);
  woken_.wait_for(lock, timeout, [this] { return std::exchange(should_retry_, false); });
}

void Quota::WakeFirstWaiters() {
  for (const auto& [owner, queue] : waiters_by_owner_) {
    queue.front()->should_retry_ = true;
    queue.front()->woken_.notify_one();
  }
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

int64_t Quota::waiter_count() const {
  const std::lock_guard lock(mutex_);
  int64_t count = 0;
  for (const auto& [owner, queue] : waiters_by_owner_) count += std::ssize(queue);
  return count;
}

// Rounds down, so that some is left, but not to nothing, or the last one would go unused.
int64_t Quota::OwnerLimit(int64_t amount, const std::string& owner) const {
  if (owner.empty()) return amount;
  const absl::int128 owner_limit = absl::int128(amount) * rules_.owner_percent / 100;
  return std::max<int64_t>(static_cast<int64_t>(owner_limit), 1);
}

}  // namespace opserve
