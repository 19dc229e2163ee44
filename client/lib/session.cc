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

}  // namespace

Session::Session(const std::string& address, ClientOptions options)
    : options_(std::move(options)),
      channel_(address),
      pipeline_(std::make_unique<OpPipeline>(channel_)) {
  const auto timeout =
      std::min(options_.connect_timeout, options_.defaults.timeout.value_or(kMaxTimeout));
  const v1::CreateSessionResponse created =
      Unwrap(Invoke(&Stub::AsyncCreateSession, v1::CreateSessionRequest(), After(timeout)));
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
  // If this fails, the lease runs out.
  Invoke(&Stub::AsyncDeleteSession, v1::DeleteSessionRequest(), After(kHousekeepingTimeout))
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

// A deletion that fails is no fault of the call at hand. What it leaves goes with the session.
void Session::FlushReleases(Deadline deadline) {
  const std::unique_lock flushing(flush_mutex_, deadline);
  if (!flushing) return;
  if (const std::vector<uint64_t> ids = pipeline_->TakeSettledReleases(); !ids.empty()) {
    v1::DeleteTensorsRequest request;
    request.mutable_ids()->Assign(ids.begin(), ids.end());
    Invoke(&Stub::AsyncDeleteTensors, std::move(request), deadline).IgnoreError();
  }
  std::vector<uint64_t> networks;
  {
    const std::lock_guard lock(mutex_);
    networks.swap(released_networks_);
  }
  for (const uint64_t id : networks) {
    v1::DeleteNetworkRequest request;
    request.set_network_id(id);
    Invoke(&Stub::AsyncDeleteNetwork, std::move(request), deadline).IgnoreError();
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
      Invoke(&Stub::AsyncRenewSession, v1::RenewSessionRequest(), After(kHousekeepingTimeout))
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
  if (!options.timeout) options.timeout = defaults.timeout.value_or(kDefaultTimeout);
  deadline = After(*options.timeout);
}

}  // namespace opserve::client::internal
