#include "client/lib/op_pipeline.h"

#include "proto/wire/status.h"

namespace opserve::client::internal {
namespace {

// How far the caller may run ahead of the server.
constexpr size_t kMaxUnansweredOps = 1024;
constexpr size_t kMaxUnsentBytes = size_t{32} << 20;
// The server starts on a message only once all of it is there.
constexpr size_t kMaxBatchBytes = size_t{1} << 20;
// Ops are held until someone waits, or there are this many, or for this long.
constexpr size_t kMaxHeldOps = 48;
constexpr std::chrono::milliseconds kMaxHold(1);
constexpr std::chrono::seconds kIdleCheckInterval(1);

}  // namespace

OpPipeline::OpPipeline(Channel channel, int max_attempts)
    : channel_(std::move(channel)),
      backoff_(max_attempts),
      thread_(&OpPipeline::HandleEvents, this) {}

OpPipeline::~OpPipeline() {
  while (!Cancel()) {
  }
  events_.Shutdown();
  thread_.join();
}

bool OpPipeline::Cancel() {
  std::unique_lock lock(mutex_);
  is_cancelled_ = true;
  if (is_watching_) idle_check_.Cancel();
  if (is_reopening_) reopen_.Cancel();
  if (stream_) stream_->context.TryCancel();
  return changed_.wait_for(lock, kCancelGrace, [&] { return stream_ == nullptr; });
}

PendingReply OpPipeline::Submit(v1::RunOpsRequest::Entry request, Deadline deadline) {
  std::unique_lock lock(mutex_);
  const auto has_room = [&] {
    return unanswered_.size() < kMaxUnansweredOps && unsent_bytes_ < kMaxUnsentBytes;
  };
  if (!changed_.wait_until(lock, deadline, has_room)) Throw(channel_.TimedOut());

  for (const Released& released : released_) {
    request.mutable_op()->add_release_ids(released.id);
    riding_.push_back({released.id, answered_ops_ + unanswered_.size() + 1});
  }
  released_.clear();
  unsent_bytes_ += request.ByteSizeLong();
  unsent_.push_back(std::move(request));
  PendingReply reply = unanswered_.emplace_back().get_future();
  was_used_ = true;
  if (!stream_ && !is_reopening_) Open();
  if (!is_holding_ || unsent_.size() >= kMaxHeldOps || unsent_bytes_ >= kMaxBatchBytes) SendSoon();
  if (!std::exchange(is_holding_, true)) {
    hold_.Set(&events_, Clock::now() + kMaxHold, Tag(Event::kHeldLongEnough));
  }
  return reply;
}

void OpPipeline::Flush() {
  const std::lock_guard lock(mutex_);
  SendSoon();
}

void OpPipeline::Release(uint64_t id) {
  const std::lock_guard lock(mutex_);
  released_.push_back({id, answered_ops_ + unanswered_.size()});
}

bool OpPipeline::HasReleases() const {
  const std::lock_guard lock(mutex_);
  return !released_.empty();
}

std::vector<uint64_t> OpPipeline::TakeSettledReleases() {
  const std::lock_guard lock(mutex_);
  std::vector<uint64_t> ids;
  for (; !released_.empty() && released_.front().after_ops <= answered_ops_;
       released_.pop_front()) {
    ids.push_back(released_.front().id);
  }
  return ids;
}

void* OpPipeline::Tag(Event event) {
  static Event tags[] = {Event::kSent,           Event::kReceived,  Event::kFinished,
                         Event::kHeldLongEnough, Event::kIdleCheck, Event::kReopen};
  return &tags[static_cast<int>(event)];
}

void OpPipeline::HandleEvents() {
  void* tag = nullptr;
  bool ok = false;
  while (events_.Next(&tag, &ok)) {
    const std::lock_guard lock(mutex_);
    switch (*static_cast<Event*>(tag)) {
      case Event::kSent:
        stream_->sending = false;
        if (!ok) stream_->writable = false;  // The pending read fails too, and finishes the call.
        SendNext();
        break;
      case Event::kReceived: OnReceived(ok); break;
      case Event::kFinished: stream_->finished = true; break;
      case Event::kHeldLongEnough:
        is_holding_ = false;
        SendSoon();
        continue;
      case Event::kIdleCheck:
        is_watching_ = false;
        if (stream_ && !is_cancelled_) CloseIfIdle();
        continue;
      case Event::kReopen:
        is_reopening_ = false;
        if (!is_cancelled_) Open();
        continue;
    }
    if (stream_->finished && !stream_->sending) OnEnd();
    changed_.notify_all();
  }
}

void OpPipeline::Open() {
  stream_ = std::make_unique<Stream>();
  channel_.AddHeaders(stream_->context);
  stream_->call = channel_.stub().AsyncRunOps(&stream_->context, &events_, Tag(Event::kSent));
  stream_->call->Read(&stream_->response, Tag(Event::kReceived));
  WatchForIdleness();
}

void OpPipeline::WatchForIdleness() {
  if (std::exchange(is_watching_, true)) return;
  idle_check_.Set(&events_, Clock::now() + kIdleCheckInterval, Tag(Event::kIdleCheck));
}

void OpPipeline::CloseIfIdle() {
  if (std::exchange(was_used_, false) || !unanswered_.empty() || stream_->sending) {
    WatchForIdleness();
  } else if (std::exchange(stream_->writable, false)) {
    stream_->was_idle = stream_->sending = true;
    stream_->call->WritesDone(Tag(Event::kSent));
  }
}

void OpPipeline::SendSoon() {
  is_due_ = !unsent_.empty();
  if (is_due_) SendNext();
}

void OpPipeline::SendNext() {
  if (!stream_ || stream_->sending || !stream_->writable || !is_due_) return;
  stream_->sending = true;
  v1::RunOpsRequest batch;
  size_t batch_bytes = 0;
  for (; !unsent_.empty(); unsent_.pop_front()) {
    const size_t bytes = unsent_.front().ByteSizeLong();
    if (batch_bytes > 0 && batch_bytes + bytes > kMaxBatchBytes) break;
    batch_bytes += bytes;
    *batch.add_entries() = std::move(unsent_.front());
  }
  unsent_bytes_ -= batch_bytes;
  is_due_ = !unsent_.empty();
  stream_->call->Write(batch, Tag(Event::kSent));  // Serialises it before returning.
}

void OpPipeline::OnReceived(bool ok) {
  v1::RunOpsResponse& response = stream_->response;
  const bool was_asked_for = unanswered_.size() >= unsent_.size() + response.outcomes_size();
  if (!ok || !was_asked_for) {
    if (ok) stream_->context.TryCancel();
    stream_->writable = false;
    stream_->call->Finish(&stream_->status, Tag(Event::kFinished));
    return;
  }
  for (v1::RunOpsResponse::Outcome& outcome : *response.mutable_outcomes()) {
    const absl::Status error = wire::FromProto(outcome.error());
    Answer(error.ok() ? Reply(std::move(*outcome.mutable_result())) : Reply(error));
  }
  while (!riding_.empty() && riding_.front().after_ops <= answered_ops_) riding_.pop_front();
  stream_->call->Read(&response, Tag(Event::kReceived));
}

void OpPipeline::Answer(Reply reply) {
  unanswered_.front().set_value(std::move(reply));
  unanswered_.pop_front();
  ++answered_ops_;
  backoff_.Reset();
}

void OpPipeline::OnEnd() {
  const std::unique_ptr<Stream> ended = std::move(stream_);
  // A server that stops ends the stream with OK or CANCELLED.
  grpc::Status status = ended->status;
  if (status.ok() || status.error_code() == grpc::CANCELLED) {
    status = {grpc::UNAVAILABLE, "it closed the stream of ops"};
  }
  const absl::Status error = channel_.Translate(status);
  const bool only_unsent_ops_wait = !unsent_.empty() && unsent_.size() == unanswered_.size();
  if (only_unsent_ops_wait && !is_cancelled_) {
    if (ended->was_idle) return Open();
    if (const auto pause = IsPassing(error) ? backoff_.NextPause() : std::nullopt) {
      is_reopening_ = true;
      return reopen_.Set(&events_, Clock::now() + *pause, Tag(Event::kReopen));
    }
  }
  while (!unanswered_.empty()) Answer(error);
  released_.insert(released_.begin(), riding_.begin(), riding_.end());
  riding_.clear();
  unsent_.clear();
  is_due_ = false;
  unsent_bytes_ = 0;
}

}  // namespace opserve::client::internal
