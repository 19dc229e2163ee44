#include "server/models/batching/sequence_table.h"

#include <absl/cleanup/cleanup.h>

#include <condition_variable>

#include "kernels/runtime/fair_queuing.h"
#include "server/errors/errors.h"

namespace opserve::serving {

struct SequenceTable::Sequence {
  bool IsIdleSince(Clock::time_point time) const { return line.empty() && last_use < time; }

  Key key;
  SequenceState state;                 // The first in line has it.
  std::list<const SequenceTag*> line;  // Its requests, in order of arrival.
  bool has_slot = false, is_over = false;
  Clock::time_point last_use;
  std::condition_variable changed;
};

std::string SequenceTag::DescribeId() const {
  const auto* text = std::get_if<std::string>(&id);
  return text != nullptr ? fmt::format("{:?}", *text) : fmt::to_string(std::get<uint64_t>(id));
}

absl::Status SequenceTable::Run(const SequenceTag& tag, const RequestContext& request_context,
                                absl::FunctionRef<absl::Status(SequenceState&)> step) {
  std::unique_lock lock(mutex_);
  ASSIGN_OR_RETURN(const Shared sequence, Join(request_context.owner, tag));
  const auto place = sequence->line.insert(sequence->line.end(), &tag);
  absl::Status status = AwaitTurn(*sequence, tag, request_context, lock);
  if (status.ok()) {
    lock.unlock();
    if (tag.is_start) sequence->state = {};
    status = Catching([&] { return step(sequence->state); });
    lock.lock();
  }
  sequence->line.erase(place);
  sequence->last_use = Clock::now();
  const bool has_given_up = absl::IsCancelled(status) || absl::IsDeadlineExceeded(status);
  if (sequence->is_over || tag.is_end || has_given_up || (tag.is_start && !status.ok())) {
    Close(sequence);
  }
  sequence->changed.notify_all();
  return status;
}

bool SequenceTable::IsOpen(const std::string& owner, const SequenceTag::Id& id) const {
  const std::lock_guard lock(mutex_);
  return open_.contains({owner, id});
}

void SequenceTable::End(const std::string& owner, const SequenceTag::Id& id) {
  const std::lock_guard lock(mutex_);
  if (const auto found = open_.find({owner, id}); found != open_.end()) Close(found->second);
}

void SequenceTable::EndAll() {
  const std::lock_guard lock(mutex_);
  while (!open_.empty()) Close(open_.begin()->second);
}

void SequenceTable::BeginShutdown() {
  const std::lock_guard lock(mutex_);
  is_stopping_ = true;
}

void SequenceTable::EndIdle(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  CloseIdle(now);
}

int64_t SequenceTable::open_count() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(open_);
}

int64_t SequenceTable::waiting_count() const {
  const std::lock_guard lock(mutex_);
  return waiting_;
}

absl::StatusOr<SequenceTable::Shared> SequenceTable::Join(const std::string& owner,
                                                          const SequenceTag& tag) {
  if (!tag.has_id()) {
    return Error(Reason::kInvalidRequest,
                 "it keeps sequences, so a request must specify a non-zero or non-empty "
                 "correlation ID, as the parameter \"sequence_id\"");
  }
  const Key key(owner, tag.id);
  const auto found = open_.find(key);
  Shared sequence = found == open_.end() ? nullptr : found->second;
  if (sequence != nullptr && sequence->IsIdleSince(Clock::now() - rules_.max_idle)) {
    Close(std::exchange(sequence, nullptr));
  }
  if (sequence == nullptr) {
    if (!tag.is_start) {
      return Error(Reason::kInvalidRequest,
                   "sequence {} is not open: its first request must specify the START flag, and "
                   "it ends after {:g} s without one (max_sequence_idle_microseconds)",
                   tag.DescribeId(), std::chrono::duration<double>(rules_.max_idle).count());
    }
    sequence = open_[key] = backlog_.emplace_back(std::make_shared<Sequence>(key));
    FillSlots();
  }
  if (tag.is_end) open_.erase(key);  // The id may start anew while this request waits.
  return sequence;
}

absl::Status SequenceTable::AwaitTurn(Sequence& sequence, const SequenceTag& tag,
                                      const RequestContext& request_context,
                                      std::unique_lock<std::mutex>& lock) {
  const auto is_decided = [&] {
    return sequence.is_over || (sequence.has_slot && sequence.line.front() == &tag);
  };
  if (!is_decided() && waiting_ >= rules_.max_waiting) {
    return Error(Reason::kQueueFull,
                 "{} requests wait for their sequences' turns (--max-queue); try again", waiting_);
  }
  ++waiting_;
  const absl::Cleanup leave = [this] { --waiting_; };
  const Clock::time_point overdue = Clock::now() + rules_.timeout;
  while (!sequence.changed.wait_for(lock, RequestContext::kPoll, is_decided)) {
    lock.unlock();
    const absl::Status status = request_context.Check();
    lock.lock();
    if (!status.ok()) return WithContext(status, "while queued");
    if (is_stopping_ && !sequence.has_slot)
      return Error(Reason::kShuttingDown, "the server is shutting down");
    const Clock::time_point now = Clock::now();
    if (now >= overdue) return QueueTimedOut(rules_.timeout);
    if (now - last_sweep_ >= RequestContext::kPoll) CloseIdle(now);
  }
  if (!sequence.is_over) return absl::OkStatus();
  return Error(Reason::kCancelled, "sequence {} was ended while this request waited",
               tag.DescribeId());
}

void SequenceTable::Close(Shared sequence) {  // NOLINT(*-value-param): it erases other copies.
  sequence->is_over = true;
  sequence->changed.notify_all();
  const auto found = open_.find(sequence->key);
  if (found != open_.end() && found->second == sequence) open_.erase(found);
  if (!sequence->has_slot) std::erase(backlog_, sequence);
  if (!sequence->line.empty()) return;
  sequence->state = {};
  used_slots_ -= std::exchange(sequence->has_slot, false);
  FillSlots();
}

void SequenceTable::CloseIdle(Clock::time_point now) {
  last_sweep_ = now;
  for (auto next = open_.begin(); next != open_.end();) {
    const Shared& sequence = next++->second;
    if (sequence->IsIdleSince(now - rules_.max_idle)) Close(sequence);
  }
}

void SequenceTable::FillSlots() {
  for (; used_slots_ < rules_.slots && !backlog_.empty(); backlog_.pop_front()) {
    ++used_slots_;
    backlog_.front()->has_slot = true;
    backlog_.front()->changed.notify_all();
  }
}

}  // namespace opserve::serving
