#include "kernels/runtime/slot_pool.h"

#include <algorithm>

#include "kernels/backend/yield_point.h"
#include "kernels/runtime/run_clock.h"
#include "kernels/runtime/step_work.h"

namespace opserve {
namespace {

using Seconds = std::chrono::duration<double>;
using Clock = SlotPool::Clock;

// A run that starts beside suspended ones leaves room for this many of its size.
constexpr int64_t kHeadroom = 3;

bool IsMuchShorter(Seconds time, Seconds other) { return 4 * time <= other; }

// How long a run goes on before one that has yet to start may suspend it.
Clock::duration SliceOf(const RunCost& running, const RunCost& waiting) {
  // Alike runs gain nothing by taking turns, unless one takes far longer than was estimated.
  const Seconds slice = IsMuchShorter(waiting.time, running.time) ? waiting.time : 8 * waiting.time;
  return std::chrono::duration_cast<Clock::duration>(
      std::clamp<Seconds>(slice, SlotPool::kMinSlice, SlotPool::kSlice));
}

}  // namespace

RunCost RunCost::Of(const Plan& plan) {
  RunCost cost{.bytes = BytesOf(plan)};
  for (const Step& step : plan.steps) cost.time += EstimatedTime(step);
  return cost;
}

RunCost::Bytes RunCost::BytesOf(const Plan& plan) {
  Bytes bytes;
  const auto add = [&](const auto& block) {
    int64_t& total = bytes[block.device];
    total += std::min(block.bytes, INT64_MAX - total);
  };
  std::ranges::for_each(plan.arenas, add);
  for (const Storage& storage : plan.storages) {
    if (storage.kind == Storage::Kind::kOutput) add(storage);
  }
  return bytes;
}

absl::StatusOr<std::vector<Tensor>> SlotPool::Borrower::Run(const Plan& plan,
                                                            std::span<const Tensor> inputs,
                                                            const RunControl& control) {
  const auto yield = [&] { return Yield(control.request_context); };
  YieldPoint point(is_suspended_, yield);
  const YieldPoint::Scope scope(&point);
  return slot_->Run(plan, inputs, control);
}

absl::Status SlotPool::Borrower::Yield(const RequestContext& request_context) {
  if (is_suspended_) RETURN_IF_ERROR(pool_.AwaitResumption(*this, request_context));
  return request_context.Check();
}

const RunCost& SlotPool::Borrower::cost() {
  if (!cost_) cost_ = estimate_ ? estimate_() : RunCost{Seconds::max()};
  return *cost_;
}

bool SlotPool::Borrower::FitsBesideOthers() {
  return estimate_ && std::ranges::all_of(cost().bytes, [](const auto& need) {
           const auto& [device, bytes] = need;
           return bytes <= (device->limit_bytes() - device->used_bytes()) / kHeadroom;
         });
}

absl::StatusOr<SlotPool::Loan> SlotPool::Borrow(const RequestContext& request_context,
                                                std::function<RunCost()> estimate) {
  Loan loan = std::make_unique<Borrower>(*this, request_context.client, std::move(estimate));
  {
    std::unique_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    loan->arrival_ = arrivals_++;
    if (std::ssize(running_) < slot_count_) {
      Grant(*loan, now);
    } else {
      Enqueue(*loan);
      RETURN_IF_ERROR(Await(*loan, request_context, now + timeout_, lock));
    }
  }
  RETURN_IF_ERROR(request_context.Check());
  return loan;
}

int64_t SlotPool::queue_length() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(queue_);
}

absl::Status SlotPool::AwaitResumption(Borrower& borrower, const RequestContext& request_context) {
  const RunClock::Pause pause;
  std::unique_lock lock(mutex_);
  return Await(borrower, request_context, Clock::time_point::max(), lock);
}

void SlotPool::Return(Borrower& borrower) {
  const std::lock_guard lock(mutex_);
  if (!borrower.has_started()) {
    std::erase(queue_, &borrower);
    return;
  }
  idle_.push_back(borrower.slot_);
  std::erase(suspended_, &borrower);
  if (std::erase(running_, &borrower) == 0 || (queue_.empty() && suspended_.empty())) return;
  const Clock::time_point now = Clock::now();
  if (Borrower* next = Next(now)) Grant(*next, now);
}

void SlotPool::Enqueue(Borrower& borrower) {
  std::vector<Turn> turns(queue_.size());
  std::ranges::transform(queue_, turns.begin(), &Borrower::turn);
  borrower.round_ = NextTurn(turns, borrower.client_, round_).round;
  turns.push_back(borrower.turn());
  queue_.push_back(&borrower);
  if (std::ssize(queue_) <= max_queue_) return;
  Borrower* const refused = queue_[PlaceToRefuse(turns)];
  std::erase(queue_, refused);
  refused->refusal_ =
      Error(Reason::kQueueFull, "the queue is full with {} requests (--max-queue); try again",
            max_queue_);
  refused->changed_.notify_one();
}

absl::Status SlotPool::Await(Borrower& waiter, const RequestContext& request_context,
                             Clock::time_point overdue, std::unique_lock<std::mutex>& lock) {
  const auto is_answered = [&] { return !waiter.is_waiting(); };
  while (!is_answered()) {
    const Clock::time_point now = Clock::now();
    if (now >= overdue) return QueueTimedOut(timeout_);
    const Clock::time_point wake = std::min(
        {request_context.deadline, overdue, now + RequestContext::kPoll, Preempt(waiter, now)});
    if (waiter.changed_.wait_until(lock, wake, is_answered)) break;
    lock.unlock();
    const absl::Status status = request_context.Check();
    lock.lock();
    if (status.ok() || is_answered()) continue;
    return waiter.has_started() ? status : WithContext(status, "while queued");
  }
  return waiter.refusal_;
}

Clock::time_point SlotPool::Preempt(Borrower& waiter, Clock::time_point now) {
  Borrower* victim = nullptr;
  Clock::time_point due = Clock::time_point::max();
  for (Borrower* running : running_) {
    if (running->client_ == waiter.client_) continue;
    const Clock::duration slice =
        waiter.has_started() ? kSlice : SliceOf(running->cost(), waiter.cost());
    if (running->slice_start_ + slice >= due) continue;
    due = running->slice_start_ + slice;
    victim = running;
  }
  if (victim == nullptr || due > now) return due;
  if (!waiter.has_started() && !MayStart(waiter)) return Clock::time_point::max();

  // A slice that is cut short goes to whom it was cut for, and to other brief runs for a moment.
  const bool is_cut_short = due < victim->slice_start_ + kSlice;
  if (is_cut_short) brief_until_ = now + kMinSlice;
  Borrower* const next = is_cut_short ? &waiter : Next(now);
  if (next == nullptr) return Clock::time_point::max();
  std::erase(running_, victim);
  suspended_.push_back(victim);
  victim->earlier_slices_ += now - victim->slice_start_;
  victim->is_suspended_ = true;
  Grant(*next, now);
  return Clock::time_point::max();
}

SlotPool::Borrower* SlotPool::Next(Clock::time_point now) {
  if (now < brief_until_) {
    if (Borrower* brief = NextInQueue(/*only_brief=*/true)) return brief;
  }
  const bool can_resume = !suspended_.empty();
  Borrower* const next = can_resume && resumes_next_ ? nullptr : NextInQueue(/*only_brief=*/false);
  resumes_next_ = next != nullptr;
  if (next == nullptr) return can_resume ? suspended_.front() : nullptr;
  // By one at most, or a run that passes its client's backlog would put newcomers behind that.
  round_ = std::clamp(next->round_, round_, round_ + 1);
  return next;
}

SlotPool::Borrower* SlotPool::NextInQueue(bool only_brief) {
  Borrower* next = nullptr;
  for (Borrower* waiter : queue_) {
    if (next != nullptr && waiter->round_ >= next->round_) continue;
    if ((!only_brief || waiter->cost().time <= kMinSlice) && MayStart(*waiter)) next = waiter;
  }
  return next;
}

void SlotPool::Grant(Borrower& borrower, Clock::time_point now) {
  if (!borrower.has_started()) {
    std::erase(queue_, &borrower);
    borrower.is_extra_ = started_count() >= slot_count_;
    if (idle_.empty()) idle_.push_back(&slots_.emplace_back(counters_));
    borrower.slot_ = idle_.back();
    idle_.pop_back();
  }
  std::erase(suspended_, &borrower);
  running_.push_back(&borrower);
  borrower.slice_start_ = now;
  borrower.is_suspended_ = false;
  borrower.changed_.notify_one();
}

// Much longer runs do not count against a waiter, so long ones cannot take all the places.
bool SlotPool::MayStart(Borrower& waiter) {
  if (started_count() < slot_count_) return true;
  const auto is_own = [&](const Borrower& other) { return other.client_ == waiter.client_; };
  const auto is_peer = [&](Borrower& other) {
    const Seconds length = std::max<Seconds>(other.cost().time, other.earlier_slices_);
    return !IsMuchShorter(waiter.cost().time, length);
  };
  return started_count() < slot_count_ + kMaxSuspended && CountStarted(is_own) < slot_count_ &&
         CountStarted(is_peer) < slot_count_ + kMaxSuspendedPeers && waiter.FitsBesideOthers() &&
         !IsHeldBack(waiter);
}

// A run that is too large to start beside suspended ones would starve if long runs kept passing it.
// So they stop once it would have started, had none passed it.
bool SlotPool::IsHeldBack(Borrower& waiter) {
  if (IsMuchShorter(waiter.cost().time, kSlice)) return false;
  return std::ranges::any_of(queue_, [&](Borrower* large) {
    const auto is_earlier = [&](const Borrower& other) { return other.arrival_ < large->arrival_; };
    return large->arrival_ < waiter.arrival_ && CountStarted(is_earlier) < slot_count_ &&
           !large->FitsBesideOthers();
  });
}

int64_t SlotPool::CountStarted(absl::FunctionRef<bool(Borrower&)> predicate) const {
  const auto holds = [&](Borrower* borrower) { return predicate(*borrower); };
  return std::ranges::count_if(running_, holds) + std::ranges::count_if(suspended_, holds);
}

}  // namespace opserve
