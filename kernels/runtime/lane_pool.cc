#include "kernels/runtime/lane_pool.h"

#include <algorithm>

namespace opserve {
namespace {

// Nothing signals a cancellation, so waiters look for one this often.
constexpr std::chrono::milliseconds kCancellationPoll(50);

}  // namespace

LanePool::LanePool(int lane_count, int64_t max_queue, Counters& counters) : max_queue_(max_queue) {
  for (int i = 0; i < lane_count; ++i) idle_.push_back(&lanes_.emplace_back(counters));
}

absl::StatusOr<LanePool::Loan> LanePool::Borrow(const Interruption& interruption) {
  ASSIGN_OR_RETURN(Lane * lane, Take(interruption));
  Loan loan(lane, [this](Lane* returned) { Return(returned); });
  RETURN_IF_ERROR(interruption.Check());
  return loan;
}

int64_t LanePool::queue_length() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(queue_);
}

absl::StatusOr<Lane*> LanePool::Take(const Interruption& interruption) {
  std::unique_lock lock(mutex_);
  if (!idle_.empty()) {
    Lane* lane = idle_.back();
    idle_.pop_back();
    return lane;
  }
  if (std::ssize(queue_) >= max_queue_) {
    return Error(Reason::kQueueFull, "the queue is full with {} requests (--max-queue); try again",
                 max_queue_);
  }
  Waiter waiter;
  const auto place = queue_.insert(queue_.end(), &waiter);
  for (;;) {
    const auto wake =
        std::min(interruption.deadline, Interruption::Clock::now() + kCancellationPoll);
    if (waiter.served.wait_until(lock, wake, [&] { return waiter.lane != nullptr; })) {
      return waiter.lane;
    }
    if (const absl::Status status = interruption.Check(); !status.ok()) {
      queue_.erase(place);
      return WithContext(status, "while queued");
    }
  }
}

void LanePool::Return(Lane* lane) {
  const std::lock_guard lock(mutex_);
  if (queue_.empty()) {
    idle_.push_back(lane);
    return;
  }
  queue_.front()->lane = lane;
  queue_.front()->served.notify_one();
  queue_.pop_front();
}

}  // namespace opserve
