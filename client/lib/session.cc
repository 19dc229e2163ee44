#include "client/lib/session.h"

#include <algorithm>

namespace opserve::client::internal {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kDefaultTimeout = 5min;
// A longer one would overflow the clock.
constexpr std::chrono::milliseconds kMaxTimeout = std::chrono::years(10);
// Also the longest that a silent server can hold up the destructor, per call.
constexpr auto kHousekeepingTimeout = 2s;
// Releases wait this long for an op to take them along, which saves a call.
constexpr auto kFlushDelay = 20ms;

Deadline After(std::chrono::milliseconds timeout) {
  return Clock::now() + std::clamp(timeout, 0ms, kMaxTimeout);
}

// A server that cannot be reached is reported at once, so that another can be asked.
v1::CreateSessionResponse Create(const Channel& channel, const ClientOptions& options) {
  const Deadline deadline = After(ConnectTimeout(options));
  for (Backoff backoff(options.max_attempts);;) {
    auto created = channel.Invoke(&Stub::AsyncCreateSession, v1::CreateSessionRequest(), deadline);
    if (!HasReason(created.status(), Reason::kQueueFull) || !backoff.Pause(deadline)) {
      return Unwrap(std::move(created));
    }
  }
}

}  // namespace

std::chrono::milliseconds ConnectTimeout(const ClientOptions& client) {
  return std::min(
      {client.connect_timeout, client.defaults.timeout.value_or(kMaxTimeout), kMaxTimeout});
}

Deadline DeadlineOf(const CallOptions& call, const ClientOptions& client) {
  return After(call.timeout.value_or(client.defaults.timeout.value_or(kDefaultTimeout)));
}

Session::Session(Channel channel, ClientOptions options)
    : options_(std::move(options)),
      channel_(std::move(channel)),
      pipeline_(std::make_unique<OpPipeline>(channel_, options_.max_attempts)) {
  const v1::CreateSessionResponse created = Create(channel_, options_);
  id_ = created.session_id();
  // Two renewals in a row may then be lost.
  const std::chrono::duration<double> interval(std::clamp(created.lease_seconds() / 4, 0.01, 60.0));
  housekeeper_ =
      std::thread(&Session::KeepHouse, this, std::chrono::duration_cast<Clock::duration>(interval));
}

Session::~Session() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  housekeeper_.join();
  if (!pipeline_->Cancel()) std::thread([stuck = std::move(pipeline_)] {}).detach();
  Delete();
}

void Session::Delete() const {
  TryOnce(&Stub::AsyncDeleteSession, v1::DeleteSessionRequest(), After(kHousekeepingTimeout))
      .IgnoreError();
}

void Session::ReleaseTensor(uint64_t id) {
  pipeline_->Release(id);
  const std::lock_guard lock(mutex_);
  if (!std::exchange(flush_wanted_, true)) wake_.notify_one();
}

void Session::ReleaseNetwork(uint64_t id) {
  const std::lock_guard lock(mutex_);
  released_networks_.push_back(id);
  if (!std::exchange(flush_wanted_, true)) wake_.notify_one();
}

// A deletion that fails is no fault of the call at hand. The next flush tries it again.
void Session::FlushReleases(Deadline deadline) {
  const std::unique_lock flushing(flush_mutex_, deadline);
  if (!flushing) return;
  const auto is_over = [](const absl::Status& status) {
    return status.ok() || absl::IsNotFound(status);
  };
  std::ranges::copy(pipeline_->TakeSettledReleases(), std::back_inserter(undeleted_tensors_));
  if (!undeleted_tensors_.empty()) {
    v1::DeleteTensorsRequest request;
    request.mutable_ids()->Assign(undeleted_tensors_.begin(), undeleted_tensors_.end());
    if (!is_over(TryOnce(&Stub::AsyncDeleteTensors, std::move(request), deadline))) return;
    undeleted_tensors_.clear();
  }
  {
    const std::lock_guard lock(mutex_);
    std::ranges::copy(std::exchange(released_networks_, {}),
                      std::back_inserter(undeleted_networks_));
  }
  for (; !undeleted_networks_.empty(); undeleted_networks_.pop_back()) {
    v1::DeleteNetworkRequest request;
    request.set_network_id(undeleted_networks_.back());
    if (!is_over(TryOnce(&Stub::AsyncDeleteNetwork, std::move(request), deadline))) return;
  }
}

void Session::KeepHouse(Clock::duration renewal_interval) {
  auto next_renewal = std::chrono::steady_clock::now() + renewal_interval;
  std::unique_lock lock(mutex_);
  for (;;) {
    wake_.wait_until(lock, next_renewal, [&] { return stopping_ || flush_wanted_; });
    if (flush_wanted_) wake_.wait_for(lock, kFlushDelay, [&] { return stopping_; });
    if (stopping_) return;
    flush_wanted_ = false;
    lock.unlock();

    if (const auto now = std::chrono::steady_clock::now(); now >= next_renewal) {
      next_renewal = now + renewal_interval;
      // If the session is lost, the caller's next call says so.
      TryOnce(&Stub::AsyncRenewSession, v1::RenewSessionRequest(), After(kHousekeepingTimeout))
          .IgnoreError();
    }
    FlushReleases(After(kHousekeepingTimeout));
    const bool some_are_unsettled = pipeline_->HasReleases();

    lock.lock();
    flush_wanted_ |= some_are_unsettled;
  }
}

CallScope::CallScope(std::shared_ptr<Session> owner, const CallOptions& given)
    : session(std::move(owner)), options(given) {
  const CallOptions& defaults = session->options().defaults;
  if (options.backend.empty()) options.backend = defaults.backend;
  if (options.precision.empty()) options.precision = defaults.precision;
  if (!options.forbid_fallback) options.forbid_fallback = defaults.forbid_fallback;
  if (!options.exact) options.exact = defaults.exact;
  if (!options.seed) options.seed = defaults.seed;
  if (!options.timeout) options.timeout = defaults.timeout;
  deadline = DeadlineOf(options, session->options());
}

}  // namespace opserve::client::internal
