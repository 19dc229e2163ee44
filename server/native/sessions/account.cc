#include "server/native/sessions/account.h"

#include <algorithm>

#include "kernels/core/shape.h"

namespace opserve {
namespace {

absl::Status TooManySessions(const Quota::Shortage& at) {
  if (at.is_full()) {
    return Error(Reason::kLimitExceeded, "the server has its limit of {} sessions (--max-sessions)",
                 at.limit);
  }
  return Error(Reason::kLimitExceeded,
               "this client has its share of the server's {} sessions; delete some, or raise "
               "--max-sessions or --client-share",
               at.limit);
}

absl::Status TooMuchMetadata(const Quota::Shortage& at) {
  return Error(Reason::kQuotaExceeded,
               "describing this takes {}, but {} of this client's quota for that is free; "
               "release networks or tensors, or raise --metadata-limit or --client-share",
               FormatBytes(at.wanted), FormatBytes(at.allowed));
}

absl::Status TooMuchMemory(std::string_view device, const Quota::Shortage& at) {
  return Error(Reason::kQuotaExceeded,
               "{} of {} memory is needed, but {} of this client's quota is free, over all of "
               "its sessions; release tensors or networks, or raise --memory-limit or "
               "--client-share",
               FormatBytes(at.wanted), device, FormatBytes(at.allowed));
}

}  // namespace

absl::StatusOr<Hold> Account::HoldMemory(int64_t bytes, const Device& device) const {
  if (quotas_ == nullptr) return Hold();
  return HoldOf(quotas_->MemoryOn(device),
                RoundUp(std::max<int64_t>(bytes, 1), Device::kAlignment));
}

absl::StatusOr<Hold> Account::HoldMetadata(int64_t bytes) const {
  if (quotas_ == nullptr) return Hold();
  return HoldOf(quotas_->metadata_, bytes);
}

absl::StatusOr<Hold> Account::HoldOf(Quota& quota, int64_t amount) const {
  ASSIGN_OR_RETURN(auto reservation, quota.Reserve(client_, amount));
  return Hold(reservation.release(),
              [quotas = quotas_](const Quota::Reservation* ended) { delete ended; });
}

SharedQuotas::SharedQuotas(const SharedCapacity& capacity, int64_t max_sessions)
    : owner_percent_(capacity.client_share_percent),
      sessions_({[=] { return max_sessions; }, TooManySessions, owner_percent_}),
      metadata_({[=] { return capacity.metadata_bytes; }, TooMuchMetadata, owner_percent_}) {}

absl::StatusOr<Account> SharedQuotas::Open(const std::string& client) {
  Account account = AccountOf(client);
  ASSIGN_OR_RETURN(account.session_, account.HoldOf(sessions_, 1));
  return account;
}

Account SharedQuotas::AccountOf(const std::string& client) {
  Account account;
  account.quotas_ = shared_from_this();
  account.client_ = client;
  return account;
}

Quota& SharedQuotas::MemoryOn(const Device& device) {
  const std::lock_guard lock(mutex_);
  if (const auto found = memory_.find(&device); found != memory_.end()) return found->second;
  Quota::Rules rules{[&device] { return device.shared_bytes(); },
                     std::bind_front(TooMuchMemory, device.name()), owner_percent_};
  return memory_.try_emplace(&device, std::move(rules)).first->second;
}

}  // namespace opserve
