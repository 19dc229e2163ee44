// A client's resident tensors and networks, within a quota of bytes.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/compiler/network.h"
#include "kernels/compiler/run_options.h"
#include "server/native/sessions/account.h"

namespace opserve {

// Thread-safe. Lookups return shared references, so deleting something cannot harm a run that uses
// it.
class Session {
 public:
  static constexpr size_t kMaxTensors = 1 << 20;
  static constexpr size_t kMaxNetworks = 1024;

  // Bytes of the quota, held until the last copy is destroyed. It must not outlive the session.
  using Charge = std::shared_ptr<void>;

  // The session picks ids from `first_own_id` up, and its client those below.
  Session(int64_t quota_bytes, uint64_t first_own_id, Account account = {})
      : quota_bytes_(quota_bytes),
        first_own_id_(first_own_id),
        account_(std::move(account)),
        next_id_(first_own_id) {}

  int64_t used_bytes() const { return used_bytes_; }
  int64_t tensor_count() const;

  const Account& account() const { return account_; }

  // These come before the memory is allocated, so that a refusal is quick. The first is for one
  // tensor, the second for what describes a network, and the third for weights that others own.
  absl::StatusOr<Charge> Reserve(int64_t bytes, const Device& device = UnmeteredHost());
  absl::StatusOr<Charge> ReserveMetadata(int64_t bytes) { return account_.HoldMetadata(bytes); }
  absl::StatusOr<Charge> ReserveQuota(int64_t bytes);

  // Returns the id, which is `id` if the client has picked one.
  absl::StatusOr<uint64_t> AddTensor(Tensor tensor, Charge charge, std::optional<uint64_t> id = {});
  // Makes `id` stand for an error, which every use of it then gives.
  void AddFailure(uint64_t id, const absl::Status& error);
  // Whether the client may pick these ids: they are in its range, distinct and not in use.
  absl::Status CheckFree(std::span<const uint64_t> ids) const;
  absl::StatusOr<Tensor> FindTensor(uint64_t id) const;
  // The charge for a tensor, for whatever else is to keep its memory alive. Null if there is none.
  Charge ChargeOf(uint64_t id) const;
  void DeleteTensors(std::span<const uint64_t> ids);

  struct NetworkEntry {
    uint64_t id;
    std::shared_ptr<const Network> network;
    RunOptions defaults;  // A served model's precision and `exact`.
  };

  // If a network has been added under this `request_id` already, returns that one instead.
  absl::StatusOr<NetworkEntry> AddNetwork(std::shared_ptr<const Network> network,
                                          std::vector<Charge> charges,
                                          const std::string& request_id, RunOptions defaults = {});
  absl::StatusOr<NetworkEntry> FindNetwork(uint64_t id) const;
  // None unless the session has this very network.
  std::vector<Charge> ChargesOf(const Network& network) const;
  std::vector<NetworkEntry> ListNetworks() const;
  absl::Status DeleteNetwork(uint64_t id);

 private:
  struct HeldTensor {
    absl::StatusOr<Tensor> tensor;
    Charge charge;
  };
  struct HeldNetwork {
    NetworkEntry entry;
    std::vector<Charge> charges;
    std::string request_id;
  };

  const int64_t quota_bytes_;
  const uint64_t first_own_id_;
  const Account account_;
  std::atomic<int64_t> used_bytes_ = 0;

  mutable std::mutex mutex_;
  uint64_t next_id_;
  std::map<uint64_t, HeldTensor> tensors_;
  std::map<uint64_t, HeldNetwork> networks_;
};

}  // namespace opserve
