#include "client/lib/balancer.h"

#include <absl/random/random.h>

#include <algorithm>

#include "client/lib/credentials.h"

namespace opserve::client::internal {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr auto kRest = 1s;
constexpr auto kLookUpInterval = 5s;
// A call waits no longer for a look-up, since it has the addresses of the last one.
constexpr auto kRepeatedLookUpTimeout = 200ms;
// Keeps one call from adding to the load of every replica in a pool that is full.
constexpr size_t kMaxReplicasPerAttempt = 3;

}  // namespace

Balancer::Balancer(const std::string& addresses, ClientOptions options)
    : options_(std::move(options)),
      book_(addresses),
      security_(options_.credentials ? *options_.credentials : CredentialsFromEnvironment()),
      // Clients that make one call each would otherwise all pick the same replica.
      turn_(absl::Uniform<uint32_t>(absl::BitGen())) {
  if (options_.max_attempts < 1) {
    Throw(Reason::kInvalidRequest, "max_attempts must be at least 1, got {}",
          options_.max_attempts);
  }
  LookUpIfDue(ConnectTimeout(options_));
}

std::shared_ptr<Session> Balancer::OpenSession() {
  LookUpIfDue(kRepeatedLookUpTimeout);
  absl::Status failure;
  for (ReplicaList tried; PickNext(tried);) {
    try {
      return std::make_shared<Session>(
          Channel(tried.back()->address, security_, Channel::Use::kSession), options_);
    } catch (const Error& error) {
      if (error.code() == Code::kUnauthenticated) throw;
      failure = MoreTelling(failure, ToStatus(error));
      Rest(*tried.back());
    }
  }
  Throw(failure);
}

absl::Status Balancer::Call(Deadline deadline,
                            absl::FunctionRef<absl::Status(const Channel&)> attempt) {
  absl::Status failure;
  Backoff backoff(options_.max_attempts);
  do {
    LookUpIfDue(kRepeatedLookUpTimeout);
    for (ReplicaList tried; tried.size() < kMaxReplicasPerAttempt && PickNext(tried);) {
      absl::Status status = attempt(ChannelOf(*tried.back()));
      if (!IsReplicasFault(status)) return status;
      failure = MoreTelling(failure, status);
      Rest(*tried.back());
    }
  } while (IsPassing(failure) && backoff.Pause(deadline));
  return failure;
}

void Balancer::LookUpIfDue(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  if (steady_clock::now() < next_look_up_) return;
  next_look_up_ = steady_clock::now() + kLookUpInterval;
  lock.unlock();
  const std::vector<Address> addresses = book_.LookUp(timeout);
  lock.lock();

  ReplicaList current;
  for (const Address& address : addresses) {
    const auto known = std::ranges::find(replicas_, address, &Replica::address);
    current.push_back(known != replicas_.end() ? *known : std::make_shared<Replica>(address));
  }
  replicas_ = std::move(current);
}

bool Balancer::PickNext(ReplicaList& tried) {
  const std::lock_guard lock(mutex_);
  const SteadyTime now = steady_clock::now();
  for (const bool may_rest : {false, true}) {
    for (size_t i = 0; i < replicas_.size(); ++i) {
      const auto& replica = replicas_[turn_++ % replicas_.size()];
      if ((may_rest || replica->rests_until <= now) && std::ranges::count(tried, replica) == 0) {
        tried.push_back(replica);
        return true;
      }
    }
  }
  return false;
}

const Channel& Balancer::ChannelOf(Replica& replica) {
  const std::lock_guard lock(mutex_);
  if (!replica.channel)
    replica.channel.emplace(replica.address, security_, Channel::Use::kStateless);
  return *replica.channel;
}

void Balancer::Rest(Replica& replica) {
  const std::lock_guard lock(mutex_);
  replica.rests_until = steady_clock::now() + kRest;
}

}  // namespace opserve::client::internal
