#include "server/models/batching/scheduler.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <functional>

#include "kernels/runtime/fair_queuing.h"
#include "server/errors/errors.h"

namespace opserve::serving {
namespace {

// A job may overtake a batch that has run this long, if each job of that is this many times larger.
// Under shorter batches the queue fills as usual, whatever the mix of sizes.
constexpr std::chrono::milliseconds kLongBatch{10};
constexpr int64_t kMuchLarger = 4;

// Whether the requests of a batch that failed so might succeed one by one.
bool MayBeOneRequestsFault(const absl::Status& status) {
  return !absl::IsCancelled(status) && !absl::IsDeadlineExceeded(status) &&
         !HasReason(status, Reason::kDeviceLost) && !HasReason(status, Reason::kQueueFull) &&
         !HasReason(status, Reason::kQueueTimeout);
}

}  // namespace

// Shared, since a follower that gives up leaves while its batch goes on.
struct Scheduler::Ticket {
  enum class State { kQueued, kFollowing, kLeading, kDone };

  bool is_waiting() const { return state == State::kQueued || state == State::kFollowing; }
  Turn turn() const { return {client, job.waiting.round}; }

  // For one that has left the queue without running.
  void Fail(absl::Status error) {
    result = std::move(error);
    state = State::kDone;
    changed.notify_one();
  }

  Job job;
  int64_t input_bytes = 0;  // Taken as at least 1, so that sizes have ratios.
  std::string client;
  Clock::time_point deadline, overdue;  // The caller's limit, and the server's.
  std::atomic<bool> is_abandoned = false;
  // Its leader sets it. Its own thread reads it once it is done.
  absl::StatusOr<Outcome> result;

  // These need the scheduler's mutex.
  State state = State::kQueued;
  Tickets batch;            // For a leader, itself included.
  Clock::time_point start;  // Of a leader's batch.
  std::condition_variable changed;
};

absl::StatusOr<Outcome> Scheduler::Run(Job job, const RequestContext& request_context) {
  const auto ticket = std::make_shared<Ticket>();
  ticket->job = std::move(job);
  for (const Tensor& input : ticket->job.inputs) ticket->input_bytes += input.type().byte_size();
  ticket->client = request_context.client;
  ticket->input_bytes = std::max<int64_t>(ticket->input_bytes, 1);
  ticket->deadline = request_context.deadline;

  std::unique_lock lock(mutex_);
  Enqueue(ticket);
  RETURN_IF_ERROR(Await(ticket, request_context, lock));
  if (ticket->state == Ticket::State::kDone) return std::move(ticket->result);

  const Tickets batch = std::exchange(ticket->batch, {});
  lock.unlock();
  Lead(batch, *ticket, request_context);
  lock.lock();
  std::erase(leaders_, ticket.get());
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

void Scheduler::Enqueue(const std::shared_ptr<Ticket>& ticket) {
  Waiting& waiting = ticket->job.waiting;
  std::vector<Turn> turns(queue_.size());
  std::ranges::transform(queue_, turns.begin(), &Ticket::turn);
  waiting.round = NextTurn(turns, ticket->client, round_).round;
  ticket->overdue = waiting.arrival + policy_.max_delay + timeout_;
  queue_.push_back(ticket);
  Dispatch(Clock::now());
  if (ticket->state != Ticket::State::kQueued) return;
  RefuseSurplus(waiting.level, ticket->job.max_queue_at_level, "max_queue_size");
  RefuseSurplus(std::nullopt, max_queue_, "--max-queue");
}

void Scheduler::RefuseSurplus(std::optional<uint64_t> level, int64_t limit,
                              std::string_view setting) {
  if (std::ssize(queue_) <= limit) return;
  Tickets rivals = queue_;
  std::erase_if(rivals,
                [&](const auto& each) { return level && each->job.waiting.level != *level; });
  if (std::ssize(rivals) <= limit) return;
  std::vector<Turn> turns(rivals.size());
  std::ranges::transform(rivals, turns.begin(), &Ticket::turn);
  const std::shared_ptr<Ticket>& refused = rivals[PlaceToRefuse(turns)];
  std::erase(queue_, refused);
  refused->Fail(Error(Reason::kQueueFull,
                      "the model's queue is full with {} requests ({}); try again", limit,
                      setting));
}

void Scheduler::DropOverdue(Clock::time_point now) {
  std::erase_if(queue_, [&](const std::shared_ptr<Ticket>& ticket) {
    if (now >= ticket->deadline) {
      ticket->Fail(Error(Reason::kDeadlineExceeded, "while queued: the deadline passed"));
    } else if (now >= ticket->job.timeout) {
      ticket->Fail(Error(Reason::kQueueTimeout, "the request's timeout expired in the queue"));
    } else if (now >= ticket->overdue) {
      ticket->Fail(QueueTimedOut(timeout_));
    } else {
      return false;
    }
    return true;
  });
}

int64_t Scheduler::LargestToStart(Clock::time_point now) const {
  const int64_t surplus = std::ssize(leaders_) - concurrency_;
  if (surplus < 0) return INT64_MAX;
  std::vector<int64_t> sizes;  // The jobs of a batch are of one size.
  for (const Ticket* leader : leaders_) {
    if (now - leader->start >= kLongBatch) sizes.push_back(leader->input_bytes);
  }
  if (std::ssize(sizes) <= surplus) return 0;
  // Without the batches that are much larger than the job, a slot must be free.
  std::ranges::sort(sizes, std::greater());
  return sizes[surplus] / kMuchLarger;
}

void Scheduler::Dispatch(Clock::time_point now) {
  DropOverdue(now);
  while (!queue_.empty()) {
    const int64_t largest = LargestToStart(now);
    if (largest == 0) return;
    std::vector<std::shared_ptr<Ticket>*> candidates;
    std::vector<const Waiting*> waiting;
    candidates.reserve(queue_.size());
    waiting.reserve(queue_.size());
    for (std::shared_ptr<Ticket>& ticket : queue_) {
      if (ticket->input_bytes > largest) continue;
      candidates.push_back(&ticket);
      waiting.push_back(&ticket->job.waiting);
    }
    const std::vector<size_t> places = NextBatch(policy_, waiting, now);
    if (places.empty()) return;

    // The newest is the likeliest to be awake.
    Ticket& leader = **candidates[std::ranges::max(places)];
    const bool is_in_order = candidates.size() == queue_.size();
    leader.batch.reserve(places.size());
    for (const size_t place : places) {
      if (is_in_order) round_ = std::max(round_, waiting[place]->round);
      leader.batch.emplace_back(std::move(*candidates[place]))->state = Ticket::State::kFollowing;
    }
    std::erase(queue_, nullptr);
    leaders_.push_back(&leader);
    leader.start = now;
    leader.state = Ticket::State::kLeading;
    leader.changed.notify_one();
  }
}

absl::Status Scheduler::Await(const std::shared_ptr<Ticket>& ticket,
                              const RequestContext& request_context,
                              std::unique_lock<std::mutex>& lock) {
  const Job& job = ticket->job;
  for (Clock::time_point looked = job.waiting.arrival; ticket->is_waiting();) {
    Clock::time_point wake = std::min(ticket->deadline, Clock::now() + RequestContext::kPoll);
    for (const Clock::time_point event : {job.waiting.arrival + policy_.max_delay, job.timeout}) {
      if (event > looked && ticket->state == Ticket::State::kQueued) wake = std::min(wake, event);
    }
    if (ticket->changed.wait_until(lock, wake, [&] { return !ticket->is_waiting(); })) break;

    lock.unlock();
    const absl::Status status = request_context.Check();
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
                     const RequestContext& request_context) const {
  const Clock::time_point start = Clock::now();
  absl::StatusOr<std::vector<Outcome>> outcomes = Catching([&] {
    std::vector<const Job*> jobs;
    jobs.reserve(batch.size());
    for (const std::shared_ptr<Ticket>& ticket : batch) jobs.push_back(&ticket->job);
    // Fair queuing between clients is done here. At the back end each batch is a client of its own,
    // or it would wait for its leader's other runs, and hold its slot against everyone meanwhile.
    RequestContext shared{.client = fmt::to_string(fmt::ptr(&leader))};
    // A batch stops only once nobody waits for it.
    const auto has_given_up = [&](const std::shared_ptr<Ticket>& ticket) {
      return ticket.get() == &leader ? !request_context.Check().ok() : ticket->is_abandoned.load();
    };
    if (batch.size() == 1 && batch[0].get() == &leader) {
      shared.deadline = request_context.deadline;
      if (request_context.is_cancelled)
        shared.is_cancelled = std::ref(request_context.is_cancelled);
    } else {
      shared.is_cancelled = [&] { return std::ranges::all_of(batch, has_given_up); };
    }
    return execute_(jobs, shared);
  });

  for (size_t i = 0; i < batch.size(); ++i) {
    Ticket& ticket = *batch[i];
    if (outcomes.ok()) {
      ticket.result = std::move((*outcomes)[i]);
      ticket.result->start = start;
      ticket.result->queue = start - ticket.job.waiting.arrival;
    } else if (batch.size() > 1 && MayBeOneRequestsFault(outcomes.status())) {
      Lead(batch.subspan(i, 1), leader, request_context);
    } else {
      ticket.result = outcomes.status();
    }
  }
}

}  // namespace opserve::serving
