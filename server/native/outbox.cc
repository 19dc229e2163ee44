#include "server/native/outbox.h"

#include <chrono>

namespace opserve::rpc {

bool Outbox::Post(v1::RunOpsResponse::Outcome outcome) {
  const std::lock_guard lock(mutex_);
  if (!flusher_.joinable()) {
    flusher_ = std::jthread([this](const std::stop_token& stop) { FlushLateOutcomes(stop); });
  }
  *waiting_.add_outcomes() = std::move(outcome);
  if (waiting_.outcomes_size() == 1) posted_.notify_one();
  return is_open_;
}

bool Outbox::Send(v1::RunOpsResponse::Outcome outcome) {
  const std::lock_guard lock(mutex_);
  *waiting_.add_outcomes() = std::move(outcome);
  Flush();
  return is_open_;
}

void Outbox::FlushLateOutcomes(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (posted_.wait(lock, stop, [&] { return !waiting_.outcomes().empty(); })) {
    posted_.wait_for(lock, stop, std::chrono::milliseconds(1), [] { return false; });
    Flush();
  }
}

void Outbox::Flush() {
  if (is_open_ && !waiting_.outcomes().empty()) is_open_ = write_(waiting_);
  waiting_.Clear();
}

}  // namespace opserve::rpc
