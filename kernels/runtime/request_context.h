#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "kernels/core/status.h"

namespace opserve {

// The reasons to give up on a request. They are checked while it compiles and queues, between
// steps, and at the yield points of long kernels.
struct RequestContext {
  using Clock = std::chrono::steady_clock;

  // Nothing signals a cancellation, so whoever waits looks for one this often.
  static constexpr std::chrono::milliseconds kPoll{20};

  Clock::time_point deadline = Clock::time_point::max();
  std::function<bool()> is_cancelled;
  // Who is asking: a token, a certificate or a connection. Queues take turns between clients.
  std::string client;
  // Whose sessions and shared memory it may use. Empty if the server has no authentication.
  std::string owner;

  absl::Status Check() const {
    if (Clock::now() >= deadline) return Error(Reason::kDeadlineExceeded, "the deadline passed");
    if (is_cancelled && is_cancelled()) return Error(Reason::kCancelled, "the call was cancelled");
    return absl::OkStatus();
  }
};

}  // namespace opserve
