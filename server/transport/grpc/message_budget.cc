#include "server/transport/grpc/message_budget.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>
#include <thread>

#include "kernels/runtime/request_context.h"

namespace opserve::rpc {
namespace {

using access::Clock;
using access::Policy;

// The least is about what TCP has in flight, with Linux's default buffers.
constexpr int64_t kLeastWindowBytes = 4 << 20, kMostWindowBytes = 64 << 20;
// Full windows that may wait to be read, however small the memory limit. A few are outside the
// memory limit, or an upload in chunks could not fill that.
constexpr int64_t kMinWindows = 64, kFreeWindows = 8;

constexpr std::chrono::seconds kLeastWait(3);
// A request that has arrived must run before its reservation ends.
constexpr std::chrono::seconds kWaitAfterProgress(10);
constexpr std::chrono::seconds kWarningInterval(10);

}  // namespace

MessageBudget::Copy::Copy(MessageBudget& budget, const Caller& caller, int64_t bytes)
    : bytes_(bytes),
      in_flight_(budget.policy_.bytes, PayerOf(caller, bytes),
                 caller.owner.empty() ? caller.peer : ""),
      on_host_(budget.policy_.host) {}

absl::Status MessageBudget::Copy::Reserve() {
  return in_flight_.GrowAheadOfWaiters(bytes_).ok() ? absl::OkStatus() : on_host_.GrowTo(bytes_);
}

class MessageBudget::ReadAhead {
 public:
  ReadAhead(MessageBudget& budget, Caller caller) : budget_(budget), caller_(std::move(caller)) {}
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead() { Set(0, 0).IgnoreError(); }

  absl::Status Set(int64_t bytes, int64_t next_length) {
    if (bytes <= Policy::kSmallMessageBytes) bytes = 0;
    if (bytes == bytes_) return absl::OkStatus();
    if (bytes_ == 0) reservation_.emplace(budget_.read_ahead_, PayerOf(caller_, next_length));
    absl::Status status = reservation_->GrowTo(bytes);
    if (status.ok()) status = budget_.AddReadAhead(bytes - bytes_);
    if (status.ok()) bytes_ = bytes;
    reservation_->ShrinkTo(bytes_);
    if (!status.ok()) budget_.refusals_.Log(caller_, status);
    return status;
  }

 private:
  MessageBudget& budget_;
  const Caller caller_;
  std::optional<Quota::Reservation> reservation_;
  int64_t bytes_ = 0;
};

void MessageBudget::Warning::Log(const Caller& caller, const absl::Status& cause) {
  std::unique_lock lock(mutex_);
  if (Clock::now() < quiet_until_) {
    ++omitted_;
    return;
  }
  quiet_until_ = Clock::now() + kWarningInterval;
  const int64_t omitted = std::exchange(omitted_, 0);
  lock.unlock();
  spdlog::warn("a gRPC message of {}{}{} {}: {}{}", caller.owner,
               caller.owner.empty() ? "" : " at ", caller.peer, event_, cause.message(),
               omitted > 0 ? fmt::format(" (and {} more since the last warning)", omitted) : "");
}

int MessageBudget::WindowBytes(const access::TransportLimits& limits) {
  return static_cast<int>(
      std::clamp(limits.max_bytes_in_flight / kMinWindows, kLeastWindowBytes, kMostWindowBytes));
}

MessageBudget::MessageBudget(Policy& policy, const transport::StreamTable& streams)
    : policy_(policy),
      streams_(streams),
      read_ahead_(std::max(kMinWindows * WindowBytes(policy.limits), policy.host.limit_bytes() / 2),
                  "bytes that wait to be read", "--max-bytes-in-flight"),
      read_ahead_on_host_(policy.host) {}

std::string MessageBudget::PayerOf(const Caller& caller, int64_t bytes) {
  if (!caller.owner.empty() || bytes <= Policy::kSmallMessageBytes) return caller.owner;
  return bytes <= kLeastWindowBytes ? caller.peer : "large messages";
}

transport::InboundStream::Meter MessageBudget::ReadAheadMeter(const Caller& caller) {
  return std::bind_front(&ReadAhead::Set, std::make_shared<ReadAhead>(*this, caller));
}

absl::Status MessageBudget::AddReadAhead(int64_t change) {
  const std::lock_guard lock(mutex_);
  const int64_t counted = read_ahead_bytes_ + change - kFreeWindows * WindowBytes(policy_.limits);
  if (change <= 0) {
    read_ahead_on_host_.ShrinkTo(counted);
  } else if (const absl::Status status = read_ahead_on_host_.GrowTo(counted); !status.ok()) {
    return Error(Reason::kQueueFull, "there is no room for more bytes that wait to be read: {}",
                 status.message());
  }
  read_ahead_bytes_ += change;
  return absl::OkStatus();
}

absl::Status MessageBudget::Await(Quota::Reservation& reservation, int64_t bytes, int64_t credit,
                                  const Caller& caller, Patience patience, Step check) {
  const auto reserve = [&] { return reservation.GrowTo(bytes, credit); };
  absl::Status status = reserve();
  if (status.ok()) return status;
  Quota::Waiter waiter(reservation, bytes);
  const auto pause = [&] {
    RETURN_IF_ERROR(check());
    waiter.WaitFor(RequestContext::kPoll);
    return absl::OkStatus();
  };
  return Retry(std::move(status), caller, patience, pause, reserve);
}

absl::Status MessageBudget::Await(Copy& copy, const Caller& caller, Step check) {
  absl::Status status = copy.Reserve();
  if (status.ok()) return status;
  const auto pause = [&] {
    RETURN_IF_ERROR(check());
    std::this_thread::sleep_for(RequestContext::kPoll);
    return absl::OkStatus();
  };
  return Retry(std::move(status), caller, Patience::kFull, pause, [&] { return copy.Reserve(); });
}

absl::Status MessageBudget::Retry(absl::Status status, const Caller& caller, Patience patience,
                                  Step pause, Step reserve) {
  waits_.Log(caller, status);
  const Clock::time_point start = Clock::now();
  const Clock::time_point timeout = access::SecondsFromNow(policy_.limits.transfer_timeout_seconds);
  const auto deadline = [&] {
    if (patience == Patience::kFull) return timeout;
    const Clock::time_point progress = streams_.last_progress();
    return std::min<Clock::time_point>(
        timeout, progress > start ? progress + kWaitAfterProgress : start + kLeastWait);
  };
  for (; !status.ok() && Clock::now() < deadline(); status = reserve()) RETURN_IF_ERROR(pause());
  if (!status.ok()) refusals_.Log(caller, status);
  return status;
}

}  // namespace opserve::rpc
