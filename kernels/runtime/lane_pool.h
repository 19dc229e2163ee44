#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "kernels/runtime/lane.h"
#include "kernels/runtime/turns.h"

namespace opserve {

// Lends a back end's lanes to clients in turn. A caller runs its plan on its own thread, so a
// request is never handed from one thread to another. Thread-safe.
class LanePool {
 public:
  using Loan = std::unique_ptr<Lane, std::function<void(Lane*)>>;

  // Up to `max_queue` callers wait, each for up to `timeout`.
  LanePool(int lane_count, int64_t max_queue, Interruption::Clock::duration timeout,
           Counters& counters);

  absl::StatusOr<Loan> Borrow(const Interruption& interruption);

  int64_t queue_length() const;

 private:
  struct Waiter {
    Turn turn;
    std::condition_variable answered;
    std::optional<absl::StatusOr<Lane*>> answer;
  };

  absl::StatusOr<Lane*> Take(const Interruption& interruption);
  void Return(Lane* lane);
  // These need `mutex_`.
  void Enqueue(Waiter& waiter, std::string_view client);
  void Answer(Waiter& waiter, absl::StatusOr<Lane*> answer);

  const int64_t max_queue_;
  const Interruption::Clock::duration timeout_;
  std::list<Lane> lanes_;

  mutable std::mutex mutex_;
  std::vector<Lane*> idle_;
  std::vector<Waiter*> queue_;  // In order of arrival.
  uint64_t round_ = 0;
};

}  // namespace opserve
