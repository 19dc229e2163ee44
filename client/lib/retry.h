// When a failed call is tried again.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <optional>
#include <string_view>

namespace opserve::client::internal {

// The pauses between a bounded number of attempts: about 50 ms, doubling up to a second.
class Backoff {
 public:
  explicit Backoff(int max_attempts) : max_attempts_(max_attempts) {}

  // Nothing, once the attempts are used up.
  std::optional<std::chrono::milliseconds> NextPause();
  // Sleeps through the next pause. False at once if there is none, or it would pass the deadline.
  bool Pause(std::chrono::system_clock::time_point deadline);
  void Reset() { attempts_ = 1; }

 private:
  int max_attempts_;
  int attempts_ = 1;
};

// Whether a session may send a request again, given its type's name, such as "GetTensorRequest".
bool IsSafeToRetry(std::string_view request, const absl::Status& failure);

// Whether the fault is the replica's, and not the request's.
bool IsReplicasFault(const absl::Status& failure);

// Whether such a fault may be over in a moment.
bool IsPassing(const absl::Status& failure);

// `later`, unless that only says that nothing listens and `earlier` is a failure that says more.
absl::Status MoreTelling(const absl::Status& earlier, const absl::Status& later);

}  // namespace opserve::client::internal
