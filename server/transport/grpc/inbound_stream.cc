#include "server/transport/grpc/inbound_stream.h"

#include <algorithm>

namespace opserve::transport {

InboundStream::Arrival InboundStream::Receive(std::string_view bytes) {
  std::unique_lock lock(mutex_);
  const size_t admitted = std::clamp<int64_t>(admitted_ - received_, 0, std::ssize(bytes));
  const bool had_length = !lengths_.empty();
  received_ += std::ssize(bytes);
  if (failure_.ok()) FindLengths(bytes);
  if (admitted < bytes.size()) Measure();
  const Arrival arrival{admitted, failure_.ok()};
  const bool has_news = !had_length && !lengths_.empty();
  lock.unlock();
  if (has_news) changed_.notify_all();
  return arrival;
}

void InboundStream::FindLengths(std::string_view bytes) {
  while (!bytes.empty()) {
    if (body_left_ > 0) {
      const size_t count = std::min<size_t>(body_left_, bytes.size());
      body_left_ -= count;
      bytes.remove_prefix(count);
      continue;
    }
    length_ = length_ << 8 | static_cast<uint8_t>(bytes.front());  // The flag is shifted out.
    bytes.remove_prefix(1);
    if (++prefix_bytes_ < kPrefixBytes) continue;
    prefix_bytes_ = 0;
    body_left_ = length_;
    lengths_.push_back(length_);
  }
}

void InboundStream::Measure() {
  if (!is_metered_ || !meter_ || !failure_.ok()) return;
  failure_ =
      meter_(std::max<int64_t>(received_ - admitted_, 0), lengths_.empty() ? 0 : lengths_.front());
}

void InboundStream::EndInput() {
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  changed_.notify_all();
}

void InboundStream::Close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

bool InboundStream::is_closed() const {
  const std::lock_guard lock(mutex_);
  return is_closed_;
}

void InboundStream::SetMeter(Meter meter) {
  const std::lock_guard lock(mutex_);
  meter_ = std::move(meter);
}

void InboundStream::Discard() {
  const std::lock_guard lock(mutex_);
  failure_ = absl::CancelledError();
}

absl::StatusOr<std::optional<int64_t>> InboundStream::AwaitLength() {
  std::unique_lock lock(mutex_);
  RETURN_IF_ERROR(failure_);
  is_metered_ = false;
  changed_.wait(lock, [this] { return !lengths_.empty() || has_ended_ || is_closed_; });
  if (lengths_.empty() || is_closed_) return std::nullopt;
  return lengths_.front();
}

absl::Status InboundStream::Admit() {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(failure_);
  admitted_ += int64_t{kPrefixBytes} + lengths_.front();
  lengths_.pop_front();
  is_metered_ = true;
  Measure();  // Its failure is a later message's.
  return absl::OkStatus();
}

absl::Status InboundStream::Postpone() {
  const std::lock_guard lock(mutex_);
  is_metered_ = true;
  Measure();
  return failure_;
}

}  // namespace opserve::transport
