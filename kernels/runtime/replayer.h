// Replays hot plans as recordings, which on a GPU are CUDA graphs.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <span>
#include <vector>

#include "kernels/runtime/counters.h"
#include "kernels/runtime/lru_cache.h"
#include "kernels/runtime/plan.h"

namespace opserve {

// The recordings of one slot, one for each segment of a plan: see step_work.h. A recording freezes
// addresses. The device keeps a slot's arenas for it, but callers' tensors may lie anywhere, so
// those that have been seen to move are copied to and from a staging block, which the device also
// keeps. For one thread at a time.
class Replayer {
 public:
  // Enqueues some steps, given the address of each storage. It must not wait: it is being captured.
  using EnqueueSteps =
      absl::FunctionRef<absl::Status(std::span<const Step>, std::span<std::byte* const>)>;

  explicit Replayer(Counters& counters) : counters_(counters) {}

  // Enqueues one run of a plan that lies wholly on the device of `recorder`, and calls `yield`
  // between its segments. False if replaying does not pay or has failed: the caller then launches
  // all the steps. Either way, it keeps the staging `block` until the stream has finished.
  absl::StatusOr<bool> TryReplay(const Plan& plan, std::span<std::byte* const> addresses,
                                 Recorder& recorder, EnqueueSteps enqueue_steps,
                                 absl::FunctionRef<absl::Status()> yield,
                                 std::shared_ptr<Buffer>& block);

 private:
  struct Entry;
  static constexpr size_t kMaxPlans = 256;

  // Only a lost device or an interruption is an error: the steps can still be launched.
  absl::Status NoteFailure(const absl::Status& failure, Entry& entry);

  Counters& counters_;
  LruCache<Entry> entries_{kMaxPlans};
};

}  // namespace opserve
