#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/runtime/lane.h"

namespace opserve {

// Lends a back end's lanes to callers in the order in which they came. A caller runs its plan on
// its own thread, so a request is never handed from one thread to another. Thread-safe.
class LanePool {
 public:
  using Loan = std::unique_ptr<Lane, std::function<void(Lane*)>>;

  LanePool(int lane_count, int64_t max_queue, Counters& counters);

  // Waits for a lane. Fails at once if `max_queue` callers are waiting already.
  absl::StatusOr<Loan> Borrow(const Interruption& interruption);

  int64_t queue_length() const;

 private:
  struct Waiter {
    std::condition_variable served;
    Lane* lane = nullptr;
  };

  absl::StatusOr<Lane*> Take(const Interruption& interruption);
  void Return(Lane* lane);

  const int64_t max_queue_;
  std::list<Lane> lanes_;

  mutable std::mutex mutex_;
  std::vector<Lane*> idle_;
  std::list<Waiter*> queue_;
};

}  // namespace opserve
