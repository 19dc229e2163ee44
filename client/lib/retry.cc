#include "client/lib/retry.h"

#include <absl/random/random.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "client/lib/unreachable.h"
#include "kernels/core/status.h"

namespace opserve::client::internal {
namespace {

constexpr double kFirstPauseMs = 50;
constexpr double kLongestPauseMs = 1000;

bool WasNeverSent(const absl::Status& failure) {
  return HasCause(failure, kNoConnection) || HasCause(failure, kConnectionClosed);
}

}  // namespace

std::optional<std::chrono::milliseconds> Backoff::NextPause() {
  if (attempts_ >= max_attempts_) return std::nullopt;
  const double pause = std::min(std::ldexp(kFirstPauseMs, attempts_++ - 1), kLongestPauseMs);
  // Otherwise the callers that were refused together come back together.
  const double jitter = absl::Uniform(absl::BitGen(), 0.8, 1.2);
  return std::chrono::milliseconds(std::lround(pause * jitter));
}

bool Backoff::Pause(std::chrono::system_clock::time_point deadline) {
  const std::optional<std::chrono::milliseconds> pause = NextPause();
  // The attempt needs some time too, or a missed deadline would hide the real failure.
  if (!pause || std::chrono::system_clock::now() + 2 * *pause >= deadline) return false;
  std::this_thread::sleep_for(*pause);
  return true;
}

bool IsSafeToRetry(std::string_view request, const absl::Status& failure) {
  if (HasCause(failure, kConnectionLost)) {
    return request.starts_with("Get") || request.starts_with("List") ||
           request.starts_with("Download");
  }
  // A model's new version is on disk before its warm-up can meet a full queue.
  if (HasReason(failure, Reason::kQueueFull)) return request != "SaveModelRequest";
  return WasNeverSent(failure);
}

bool IsReplicasFault(const absl::Status& failure) {
  return absl::IsUnavailable(failure) || absl::IsCancelled(failure) ||
         HasReason(failure, Reason::kQueueFull);
}

bool IsPassing(const absl::Status& failure) {
  if (Details(failure).contains("cause")) {
    return WasNeverSent(failure) || HasCause(failure, kConnectionLost);
  }
  return IsReplicasFault(failure) && !HasReason(failure, Reason::kQueueTimeout);
}

absl::Status MoreTelling(const absl::Status& earlier, const absl::Status& later) {
  return !earlier.ok() && HasCause(later, kNoConnection) ? earlier : later;
}

}  // namespace opserve::client::internal
