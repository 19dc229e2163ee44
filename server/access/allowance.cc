#include "server/access/allowance.h"

#include <algorithm>

namespace opserve::access {

absl::Status Allowance::Share::GrowTo(int64_t amount) {
  Allowance& pool = allowance_;
  if (amount <= amount_ || amount <= pool.trifle_) return absl::OkStatus();
  const std::lock_guard lock(pool.mutex_);
  const int64_t others = pool.used_ - counted_, free = pool.limit_ - others;
  if (amount > free && others > 0) {
    return Error(Reason::kQueueFull,
                 "the server has {} of its limit of {} {}, and no room for {} more; try again, or "
                 "raise {}",
                 pool.used_, pool.limit_, pool.unit_, amount - counted_, pool.flag_);
  }
  int64_t& owned = pool.used_by_owner_[owner_];
  const int64_t siblings = owned - counted_;
  if (!owner_.empty() && siblings > 0 && !LeavesEnough(siblings + amount, free - amount)) {
    return Error(Reason::kQueueFull,
                 "this caller has {} of the server's limit of {} {}, and the rest is kept for "
                 "others; try again, or raise {}",
                 owned, pool.limit_, pool.unit_, pool.flag_);
  }
  amount_ = amount;
  counted_ = owner_.empty() ? amount : std::min(amount, free - free / 4);
  pool.used_ = others + counted_;
  owned = siblings + counted_;
  return absl::OkStatus();
}

void Allowance::Share::Release() {
  if (amount_ == 0) return;
  const std::lock_guard lock(allowance_.mutex_);
  allowance_.used_ -= counted_;
  int64_t& owned = allowance_.used_by_owner_[owner_];
  owned -= counted_;
  if (owned == 0) allowance_.used_by_owner_.erase(owner_);
  amount_ = counted_ = 0;
}

absl::StatusOr<std::unique_ptr<Allowance::Share>> Allowance::Take(const std::string& owner,
                                                                  int64_t amount) {
  auto share = std::make_unique<Share>(*this, owner);
  RETURN_IF_ERROR(share->GrowTo(amount));
  return share;
}

}  // namespace opserve::access
