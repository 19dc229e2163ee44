#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "kernels/runtime/execution_slot.h"
#include "kernels/runtime/fair_queuing.h"

namespace opserve {

struct RunCost {
  using Bytes = std::map<const Device*, int64_t>;

  static RunCost Of(const Plan& plan);
  static Bytes BytesOf(const Plan& plan);

  std::chrono::duration<double> time;
  Bytes bytes;  // Of its intermediates and outputs.
};

// Lets `slot_count` of a back end's runs go on at once, and gives clients turns. A caller runs its
// plan on its own thread, so a request is never handed from one thread to another. Thread-safe.
//
// Turns are preemptive. A waiter suspends another client's run once that has had its time slice,
// and goes ahead at once, so it never depends on how soon a kernel yields. The suspended run stops
// at its next yield point, and keeps its ExecutionSlot and its memory.
class SlotPool {
 public:
  class Borrower;
  using Loan = std::unique_ptr<Borrower>;
  using Clock = RequestContext::Clock;

  // A run yields after kSlice, and to a much shorter one after about the length of that.
  static constexpr std::chrono::milliseconds kSlice{200}, kMinSlice{5};
  // How many runs may be suspended: for one that is not much shorter than they are, and in all.
  static constexpr int kMaxSuspendedPeers = 4, kMaxSuspended = 32;

  // Up to `max_queue` callers wait to start, each for up to `timeout`.
  SlotPool(int slot_count, int64_t max_queue, Clock::duration timeout, Counters& counters)
      : slot_count_(slot_count), max_queue_(max_queue), timeout_(timeout), counters_(counters) {}

  // `estimate` is called only under contention, on any thread, until the loan ends. A caller that
  // gives none suspends nobody to start.
  absl::StatusOr<Loan> Borrow(const RequestContext& request_context,
                              std::function<RunCost()> estimate = nullptr);

  // Of those that have yet to start.
  int64_t queue_length() const;

 private:
  using Borrowers = std::vector<Borrower*>;

  absl::Status AwaitResumption(Borrower& borrower, const RequestContext& request_context);
  void Return(Borrower& borrower);

  // These need `mutex_`.
  void Enqueue(Borrower& borrower);
  // Until it runs or is refused. Fails if its caller gives up, or at `overdue`.
  absl::Status Await(Borrower& waiter, const RequestContext& request_context,
                     Clock::time_point overdue, std::unique_lock<std::mutex>& lock);
  // Suspends a run that has kept `waiter` waiting long enough, or else says when one will have.
  Clock::time_point Preempt(Borrower& waiter, Clock::time_point now);
  // Who gets the next turn. Null if nobody can.
  Borrower* Next(Clock::time_point now);
  Borrower* NextInQueue(bool only_brief);
  void Grant(Borrower& borrower, Clock::time_point now);
  bool MayStart(Borrower& waiter);
  bool IsHeldBack(Borrower& waiter);
  int64_t CountStarted(absl::FunctionRef<bool(Borrower&)> predicate) const;
  int64_t started_count() const { return std::ssize(running_) + std::ssize(suspended_); }

  const int slot_count_;
  const int64_t max_queue_;
  const Clock::duration timeout_;
  Counters& counters_;

  mutable std::mutex mutex_;
  std::list<ExecutionSlot> slots_;  // One for each run that has started, made on demand.
  std::vector<ExecutionSlot*> idle_;
  Borrowers queue_, running_, suspended_;  // Each in order of arrival there.
  uint64_t round_ = 0, arrivals_ = 0;
  bool resumes_next_ = false;      // Starting and resuming alternate, so neither starves.
  Clock::time_point brief_until_;  // Until then, brief runs go first.
};

// A run's place in the pool. For one thread, which also made it.
class SlotPool::Borrower {
 public:
  Borrower(SlotPool& pool, std::string client, std::function<RunCost()> estimate)
      : pool_(pool), client_(std::move(client)), estimate_(std::move(estimate)) {}
  Borrower(const Borrower&) = delete;
  Borrower& operator=(const Borrower&) = delete;
  ~Borrower() { pool_.Return(*this); }

  // As ExecutionSlot::Run, but it yields, and sees `control.request_context` within kernels too.
  absl::StatusOr<std::vector<Tensor>> Run(const Plan& plan, std::span<const Tensor> inputs,
                                          const RunControl& control);

  // Blocks while the run is suspended. Fails if its caller has given up.
  absl::Status Yield(const RequestContext& request_context);

  // Whether it started beyond the pool's `slot_count`, while suspended runs held memory.
  bool is_extra() const { return is_extra_; }

 private:
  friend class SlotPool;

  // These need the pool's mutex.
  const RunCost& cost();
  bool FitsBesideOthers();
  bool has_started() const { return slot_ != nullptr; }
  bool is_waiting() const { return has_started() ? is_suspended_.load() : refusal_.ok(); }
  Turn turn() const { return {client_, round_}; }

  SlotPool& pool_;
  const std::string client_;
  const std::function<RunCost()> estimate_;

  // Written with the pool's mutex held.
  std::optional<RunCost> cost_;
  uint64_t arrival_ = 0, round_ = 0;
  absl::Status refusal_;
  ExecutionSlot* slot_ = nullptr;
  bool is_extra_ = false;
  std::atomic<bool> is_suspended_ = false;
  Clock::time_point slice_start_;
  Clock::duration earlier_slices_{};
  std::condition_variable changed_;
};

}  // namespace opserve
