#include "kernels/runtime/lane_pool.h"

#include <algorithm>

namespace opserve {

LanePool::LanePool(int lane_count, int64_t max_queue, Interruption::Clock::duration timeout,
                   Counters& counters)
    : max_queue_(max_queue), timeout_(timeout) {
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
  using Clock = Interruption::Clock;
  std::unique_lock lock(mutex_);
  if (!idle_.empty()) {
    Lane* lane = idle_.back();
    idle_.pop_back();
    return lane;
  }
  Waiter waiter;
  Enqueue(waiter, interruption.client);
  const Clock::time_point overdue = Clock::now() + timeout_;
  const auto is_answered = [&] { return waiter.answer.has_value(); };
  for (;;) {
    const auto wake =
        std::min({interruption.deadline, overdue, Clock::now() + Interruption::kPoll});
    if (waiter.answered.wait_until(lock, wake, is_answered)) break;
    lock.unlock();
    const absl::Status status = interruption.Check();
    lock.lock();
    if (is_answered()) break;
    if (!status.ok()) {
      Answer(waiter, WithContext(status, "while queued"));
    } else if (Clock::now() >= overdue) {
      Answer(waiter, QueueTimedOut(timeout_));
    }
  }
  return std::move(waiter.answer).value_or(nullptr);
}

void LanePool::Return(Lane* lane) {
  const std::lock_guard lock(mutex_);
  if (queue_.empty()) {
    idle_.push_back(lane);
    return;
  }
  Waiter& next = **std::ranges::min_element(queue_, {}, [](Waiter* w) { return w->turn.round; });
  round_ = next.turn.round;
  Answer(next, lane);
}

void LanePool::Enqueue(Waiter& waiter, std::string_view client) {
  std::vector<Turn> turns(queue_.size());
  std::ranges::transform(queue_, turns.begin(), &Waiter::turn);
  waiter.turn = NextTurn(turns, client, round_);
  turns.push_back(waiter.turn);
  queue_.push_back(&waiter);
  if (std::ssize(queue_) <= max_queue_) return;
  Answer(*queue_[PlaceToRefuse(turns)],
         Error(Reason::kQueueFull, "the queue is full with {} requests (--max-queue); try again",
               max_queue_));
}

void LanePool::Answer(Waiter& waiter, absl::StatusOr<Lane*> answer) {
  std::erase(queue_, &waiter);
  waiter.answer = std::move(answer);
  waiter.answered.notify_one();
}

}  // namespace opserve
