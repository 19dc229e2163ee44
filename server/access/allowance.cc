#include "server/access/allowance.h"

namespace opserve::access {

absl::Status Allowance::Share::GrowTo(int64_t amount) {
  Allowance& pool = allowance_;
  if (amount <= amount_ || amount <= pool.trifle_) return absl::OkStatus();
  const int64_t more = amount - amount_;
  const std::lock_guard lock(pool.mutex_);
  const int64_t left = pool.limit_ - pool.used_ - more;
  if (left < 0 && pool.used_ > amount_) {
    return Error(Reason::kQueueFull,
                 "the server has {} of its limit of {} {}, and no room for {} more; try again, or "
                 "raise {}",
                 pool.used_, pool.limit_, pool.unit_, more, pool.flag_);
  }
  int64_t& owned = pool.used_by_owner_[owner_];
  if (!owner_.empty() && owned > amount_ && owned + more > 3 * left) {
    return Error(Reason::kQueueFull,
                 "this caller has {} of the server's limit of {} {}, and the rest is kept for "
                 "others; try again, or raise {}",
                 owned, pool.limit_, pool.unit_, pool.flag_);
  }
  pool.used_ += more;
  owned += more;
  amount_ = amount;
  return absl::OkStatus();
}

void Allowance::Share::Release() {
  if (amount_ == 0) return;
  const std::lock_guard lock(allowance_.mutex_);
  allowance_.used_ -= amount_;
  if ((allowance_.used_by_owner_[owner_] -= amount_) == 0) allowance_.used_by_owner_.erase(owner_);
  amount_ = 0;
}

absl::StatusOr<std::unique_ptr<Allowance::Share>> Allowance::Take(const std::string& owner,
                                                                  int64_t amount) {
  auto share = std::make_unique<Share>(*this, owner);
  RETURN_IF_ERROR(share->GrowTo(amount));
  return share;
}

}  // namespace opserve::access
