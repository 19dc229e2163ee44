#pragma once

#include <chrono>
#include <functional>

#include "kernels/core/status.h"

namespace opserve {

// The reasons to give up on a request. They are checked while it queues, and between steps.
struct Interruption {
  using Clock = std::chrono::steady_clock;

  Clock::time_point deadline = Clock::time_point::max();
  std::function<bool()> is_cancelled;

  absl::Status Check() const {
    if (Clock::now() >= deadline) return Error(Reason::kDeadlineExceeded, "the deadline passed");
    if (is_cancelled && is_cancelled()) return Error(Reason::kCancelled, "the call was cancelled");
    return absl::OkStatus();
  }
};

}  // namespace opserve
