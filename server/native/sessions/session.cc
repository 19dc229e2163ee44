#include "server/native/sessions/session.h"

#include <array>
#include <set>

namespace opserve {
namespace {

// What a tensor's entry takes, with its type, its buffer's record and its charge.
constexpr int64_t kEntryBytes = 768;

absl::Status NoSuchNetwork(uint64_t id) {
  return Error(Reason::kNetworkNotFound, "the session has no network {}", id);
}

absl::Status IdInUse(uint64_t id) {
  return Error(Reason::kInvalidRequest, "the tensor id {} is in use", id);
}

}  // namespace

int64_t Session::tensor_count() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(tensors_);
}

absl::StatusOr<Session::Charge> Session::Reserve(int64_t bytes, const Device& device) {
  ASSIGN_OR_RETURN(Charge quota, ReserveQuota(bytes));
  ASSIGN_OR_RETURN(Hold memory, account_.HoldMemory(bytes, device));
  ASSIGN_OR_RETURN(Hold metadata, account_.HoldMetadata(kEntryBytes));
  return std::make_shared<std::array<Charge, 3>>(
      std::array<Charge, 3>{std::move(quota), std::move(memory), std::move(metadata)});
}

absl::StatusOr<Session::Charge> Session::ReserveQuota(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const int64_t free_bytes = quota_bytes_ - used_bytes_;
  if (bytes > free_bytes) {
    return Error(Reason::kQuotaExceeded,
                 "{} is needed, but {} of the session's {} quota is free; release tensors or raise "
                 "--session-quota",
                 FormatBytes(bytes), FormatBytes(free_bytes), FormatBytes(quota_bytes_));
  }
  used_bytes_ += bytes;
  return Charge(this, [this, bytes](void*) { used_bytes_ -= bytes; });
}

absl::StatusOr<uint64_t> Session::AddTensor(Tensor tensor, Charge charge,
                                            std::optional<uint64_t> id) {
  const std::lock_guard lock(mutex_);
  if (tensors_.size() >= kMaxTensors) {
    return Error(Reason::kQuotaExceeded, "a session holds at most {} tensors, a fixed limit",
                 kMaxTensors);
  }
  if (!id) id = next_id_++;
  if (!tensors_.emplace(*id, HeldTensor{std::move(tensor), std::move(charge)}).second)
    return IdInUse(*id);
  return *id;
}

void Session::AddFailure(uint64_t id, const absl::Status& error) {
  const std::lock_guard lock(mutex_);
  if (tensors_.size() >= kMaxTensors) return;
  absl::StatusOr<Hold> metadata = account_.HoldMetadata(kEntryBytes + std::ssize(error.message()));
  if (metadata.ok()) tensors_.try_emplace(id, error, *std::move(metadata));
}

absl::Status Session::CheckFree(std::span<const uint64_t> ids) const {
  const std::lock_guard lock(mutex_);
  std::set<uint64_t> seen;
  for (const uint64_t id : ids) {
    if (id == 0 || id >= first_own_id_) {
      return Error(Reason::kInvalidRequest, "an output id must be from 1 to {}, got {}",
                   first_own_id_ - 1, id);
    }
    if (tensors_.contains(id) || !seen.insert(id).second) return IdInUse(id);
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Session::FindTensor(uint64_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = tensors_.find(id);
  if (found != tensors_.end()) return found->second.tensor;
  return Error(Reason::kTensorNotFound, "the session has no tensor {}", id);
}

Session::Charge Session::ChargeOf(uint64_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = tensors_.find(id);
  return found != tensors_.end() ? found->second.charge : nullptr;
}

void Session::DeleteTensors(std::span<const uint64_t> ids) {
  const std::lock_guard lock(mutex_);
  for (const uint64_t id : ids) tensors_.erase(id);
}

absl::StatusOr<Session::NetworkEntry> Session::AddNetwork(std::shared_ptr<const Network> network,
                                                          std::vector<Charge> charges,
                                                          const std::string& request_id,
                                                          RunOptions defaults) {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, held] : networks_) {
    if (!request_id.empty() && held.request_id == request_id) return held.entry;
  }
  if (networks_.size() >= kMaxNetworks) {
    return Error(Reason::kQuotaExceeded, "a session holds at most {} networks, a fixed limit",
                 kMaxNetworks);
  }
  NetworkEntry entry{next_id_++, std::move(network), std::move(defaults)};
  networks_.emplace(entry.id, HeldNetwork{entry, std::move(charges), request_id});
  return entry;
}

absl::StatusOr<Session::NetworkEntry> Session::FindNetwork(uint64_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = networks_.find(id);
  if (found == networks_.end()) return NoSuchNetwork(id);
  return found->second.entry;
}

std::vector<Session::Charge> Session::ChargesOf(const Network& network) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, held] : networks_) {
    if (held.entry.network.get() == &network) return held.charges;
  }
  return {};
}

std::vector<Session::NetworkEntry> Session::ListNetworks() const {
  const std::lock_guard lock(mutex_);
  std::vector<NetworkEntry> entries;
  entries.reserve(networks_.size());
  for (const auto& [id, held] : networks_) entries.push_back(held.entry);
  return entries;
}

absl::Status Session::DeleteNetwork(uint64_t id) {
  const std::lock_guard lock(mutex_);
  return networks_.erase(id) > 0 ? absl::OkStatus() : NoSuchNetwork(id);
}

}  // namespace opserve
