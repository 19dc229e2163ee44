#include "server/serving/scheduler.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>

#include "server/serving/errors.h"

namespace opserve::serving {
namespace {

// Nothing signals a cancellation, so waiters look for one this often.
constexpr std::chrono::milliseconds kCancellationPoll(20);

absl::Status QueueIsFull(int64_t limit, std::string_view setting) {
  return Error(Reason::kQueueFull, "the model's queue is full with {} requests ({}); try again",
               limit, setting);
}

// Whether the requests of a batch that failed so might succeed one by one.
bool MayBeOneRequestsFault(const absl::Status& status) {
  return !absl::IsCancelled(status) && !absl::IsDeadlineExceeded(status) &&
         !HasReason(status, Reason::kDeviceLost) && !HasReason(status, Reason::kQueueFull);
}

}  // namespace

// Shared, since a follower that gives up leaves while its batch goes on.
struct Scheduler::Ticket {
  enum class State { kQueued, kFollowing, kLeading, kDone };

  bool is_waiting() const { return state == State::kQueued || state == State::kFollowing; }

  Job job;
  Clock::time_point deadline;
  std::atomic<bool> is_abandoned = false;
  // Its leader sets it. Its own thread reads it once it is done.
  absl::StatusOr<Outcome> result;

  // These need the scheduler's mutex.
  State state = State::kQueued;
  Tickets batch;  // For a leader, itself included.
  std::condition_variable changed;
};

absl::StatusOr<Outcome> Scheduler::Run(Job job, const Interruption& interruption) {
  const auto ticket = std::make_shared<Ticket>();
  ticket->job = std::move(job);
  ticket->deadline = interruption.deadline;

  std::unique_lock lock(mutex_);
  queue_.push_back(ticket);
  Dispatch(Clock::now());
  if (ticket->state == Ticket::State::kQueued) {
    if (absl::Status room = CheckRoom(ticket->job); !room.ok()) {
      queue_.pop_back();
      return room;
    }
  }
  RETURN_IF_ERROR(Await(ticket, interruption, lock));
  if (ticket->state == Ticket::State::kDone) return std::move(ticket->result);

  const Tickets batch = std::exchange(ticket->batch, {});
  lock.unlock();
  Lead(batch, *ticket, interruption);
  lock.lock();
  ++free_slots_;
  Dispatch(Clock::now());
  for (const std::shared_ptr<Ticket>& member : batch) member->state = Ticket::State::kDone;
  lock.unlock();
  for (const std::shared_ptr<Ticket>& member : batch) member->changed.notify_one();
  return std::move(ticket->result);
}

void Scheduler::StopDelaying() {
  const std::lock_guard lock(mutex_);
  policy_.max_delay = {};
  Dispatch(Clock::now());
}

int64_t Scheduler::queue_length() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(queue_);
}

absl::Status Scheduler::CheckRoom(const Job& newest) const {
  if (std::ssize(queue_) > max_queue_) return QueueIsFull(max_queue_, "--max-queue");
  const auto level_of = [](const auto& ticket) { return ticket->job.waiting.level; };
  if (std::ranges::count(queue_, newest.waiting.level, level_of) > newest.max_queue_at_level) {
    return QueueIsFull(newest.max_queue_at_level, "max_queue_size");
  }
  return absl::OkStatus();
}

void Scheduler::DropOverdue(Clock::time_point now) {
  std::erase_if(queue_, [&](const std::shared_ptr<Ticket>& ticket) {
    if (now >= ticket->deadline) {
      ticket->result = Error(Reason::kDeadlineExceeded, "while queued: the deadline passed");
    } else if (now >= ticket->job.timeout) {
      ticket->result = Unavailable("QUEUE_TIMEOUT", "the request's timeout expired in the queue");
    } else {
      return false;
    }
    ticket->state = Ticket::State::kDone;
    ticket->changed.notify_one();
    return true;
  });
}

void Scheduler::Dispatch(Clock::time_point now) {
  DropOverdue(now);
  while (free_slots_ > 0 && !queue_.empty()) {
    std::vector<const Waiting*> waiting;
    waiting.reserve(queue_.size());
    for (const std::shared_ptr<Ticket>& ticket : queue_) waiting.push_back(&ticket->job.waiting);
    const std::vector<size_t> places = NextBatch(policy_, waiting, now);
    if (places.empty()) return;

    // The newest is the likeliest to be awake.
    Ticket& leader = *queue_[std::ranges::max(places)];
    leader.batch.reserve(places.size());
    for (const size_t place : places) {
      leader.batch.emplace_back(std::move(queue_[place]))->state = Ticket::State::kFollowing;
    }
    std::erase(queue_, nullptr);
    --free_slots_;
    leader.state = Ticket::State::kLeading;
    leader.changed.notify_one();
  }
}

absl::Status Scheduler::Await(const std::shared_ptr<Ticket>& ticket,
                              const Interruption& interruption,
                              std::unique_lock<std::mutex>& lock) {
  const Job& job = ticket->job;
  for (Clock::time_point looked = job.waiting.arrival; ticket->is_waiting();) {
    Clock::time_point wake = std::min(ticket->deadline, Clock::now() + kCancellationPoll);
    for (const Clock::time_point event : {job.waiting.arrival + policy_.max_delay, job.timeout}) {
      if (event > looked && ticket->state == Ticket::State::kQueued) wake = std::min(wake, event);
    }
    if (ticket->changed.wait_until(lock, wake, [&] { return !ticket->is_waiting(); })) break;

    lock.unlock();
    const absl::Status status = interruption.Check();
    lock.lock();
    if (!status.ok() && ticket->is_waiting()) {
      ticket->is_abandoned = true;
      return std::erase(queue_, ticket) > 0 ? WithContext(status, "while queued") : status;
    }
    looked = Clock::now();
    Dispatch(looked);
  }
  return absl::OkStatus();
}

void Scheduler::Lead(std::span<const std::shared_ptr<Ticket>> batch, const Ticket& leader,
                     const Interruption& interruption) const {
  const Clock::time_point start = Clock::now();
  absl::StatusOr<std::vector<Outcome>> outcomes = Catching([&] {
    std::vector<const Job*> jobs;
    jobs.reserve(batch.size());
    for (const std::shared_ptr<Ticket>& ticket : batch) jobs.push_back(&ticket->job);
    if (batch.size() == 1 && batch[0].get() == &leader) return execute_(jobs, interruption);

    // A batch stops only once nobody waits for it.
    const auto has_given_up = [&](const std::shared_ptr<Ticket>& ticket) {
      return ticket.get() == &leader ? !interruption.Check().ok() : ticket->is_abandoned.load();
    };
    return execute_(jobs,
                    {.is_cancelled = [&] { return std::ranges::all_of(batch, has_given_up); }});
  });

  for (size_t i = 0; i < batch.size(); ++i) {
    Ticket& ticket = *batch[i];
    if (outcomes.ok()) {
      ticket.result = std::move((*outcomes)[i]);
      ticket.result->queue = start - ticket.job.waiting.arrival;
    } else if (batch.size() > 1 && MayBeOneRequestsFault(outcomes.status())) {
      Lead(batch.subspan(i, 1), leader, interruption);
    } else {
      ticket.result = outcomes.status();
    }
  }
}

}  // namespace opserve::serving
