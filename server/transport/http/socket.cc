#include "server/transport/http/socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

namespace opserve::http {
namespace {

using access::Clock;
using enum access::Socket::Outcome;

constexpr std::chrono::seconds kStallTimeout(30);

}  // namespace

bool Socket::Wait(short event, Time until) const {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now()).count();
  pollfd request{descriptor(), event};
  return left > 0 && TEMP_FAILURE_RETRY(poll(&request, 1, static_cast<int>(left))) > 0;
}

bool Socket::Retry(Time until, const auto& attempt) {
  while (Clock::now() < until) {
    const access::Socket::Outcome outcome = attempt();
    if (outcome == kDone) return true;
    if (outcome == kFailed || !Wait(outcome == kAwaitsInput ? POLLIN : POLLOUT, until)) break;
  }
  has_timed_out_ = Clock::now() >= until;
  return false;
}

bool Socket::Handshake() {
  return Retry(deadline_, [this] { return socket_.Handshake(); });
}

Socket::Time Socket::StallDeadline() const {
  return std::min(deadline_, Clock::now() + kStallTimeout);
}

ssize_t Socket::Receive(std::span<char> bytes, Time until) {
  std::span received(reinterpret_cast<uint8_t*>(bytes.data()), bytes.size());
  return Retry(until, [&] { return socket_.Receive(received); }) ? std::ssize(received) : -1;
}

bool Socket::Refill(Time until) {
  const ssize_t count = Receive(buffer_, until);
  if (count > 0) unread_ = std::span(buffer_).first(count);
  return count > 0;
}

bool Socket::AwaitRequest() {
  // Nothing meters these bytes, so more of them start a request, which is then malformed.
  constexpr int kMaxSkippedBytes = 16;
  for (int skipped = 0; !unread_.empty() || Refill(deadline_); ++skipped) {
    if (skipped == kMaxSkippedBytes || (unread_.front() != '\r' && unread_.front() != '\n'))
      return true;
    unread_ = unread_.subspan(1);
  }
  return false;
}

ssize_t Socket::Read(std::span<char> bytes) {
  if (unread_.empty()) {
    if (bytes.size() >= buffer_.size()) return Receive(bytes, StallDeadline());
    if (!Refill(StallDeadline())) return -1;
  }
  const size_t count = std::min(bytes.size(), unread_.size());
  std::copy_n(unread_.begin(), count, bytes.begin());
  unread_ = unread_.subspan(count);
  return static_cast<ssize_t>(count);
}

ssize_t Socket::Write(std::span<const char> bytes) {
  std::span sent(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  return Retry(StallDeadline(), [&] { return socket_.Send(sent); }) ? std::ssize(sent) : -1;
}

bool Socket::HasHungUp() const {
  pollfd request{descriptor(), POLLRDHUP};
  return poll(&request, 1, 0) > 0;
}

void Socket::Linger() {
  socket_.EndOutput();
  while (Wait(POLLIN, StallDeadline())) {
    if (recv(descriptor(), buffer_.data(), buffer_.size(), 0) <= 0) return;
  }
}

}  // namespace opserve::http
