// Picks among the replicas behind a list of addresses, round-robin.
#pragma once

#include <absl/functional/function_ref.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/lib/session.h"

namespace opserve::client::internal {

// A replica that fails is passed over for a moment, unless no other is left. Thread-safe.
class Balancer {
 public:
  Balancer(const std::string& addresses, ClientOptions options);

  const ClientOptions& options() const { return options_; }

  // On a connection of its own, to the first replica that takes it. Asks each at most once.
  std::shared_ptr<Session> OpenSession();

  // Repeats `attempt`, which must be safe to repeat, while it fails through a replica's fault.
  absl::Status Call(Deadline deadline, absl::FunctionRef<absl::Status(const Channel&)> attempt);

 private:
  using SteadyTime = std::chrono::steady_clock::time_point;

  struct Replica {
    Address address;
    // These need `mutex_`. The channel is made by the first stateless call, and then stays.
    std::optional<Channel> channel = {};
    SteadyTime rests_until = {};
  };
  using ReplicaList = std::vector<std::shared_ptr<Replica>>;

  void LookUpIfDue(std::chrono::milliseconds timeout);
  // Adds the replica whose turn it is to `tried`. False if that holds them all.
  bool PickNext(ReplicaList& tried);
  const Channel& ChannelOf(Replica& replica);
  void Rest(Replica& replica);

  const ClientOptions options_;
  AddressBook book_;
  const Security security_;

  std::mutex mutex_;
  ReplicaList replicas_;
  size_t turn_;
  SteadyTime next_look_up_;
};

}  // namespace opserve::client::internal
