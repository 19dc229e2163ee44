#include "server/transport/http/socket.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "server/access/tls.h"

namespace opserve::http {
namespace {

using access::Clock;

constexpr std::chrono::seconds kStallTimeout(30);

int IntSize(std::span<const char> bytes) {
  return static_cast<int>(std::min<size_t>(bytes.size(), INT_MAX));
}

}  // namespace

Socket::Socket(int descriptor, SSL_CTX* tls)
    : descriptor_(descriptor),
      has_tls_(tls != nullptr),
      session_(has_tls_ ? SSL_new(tls) : nullptr) {}

Socket::~Socket() {
  SSL_free(session_);
  close(descriptor_);
}

bool Socket::Wait(short event, Time until) const {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now()).count();
  pollfd request{descriptor_, event};
  return left > 0 && TEMP_FAILURE_RETRY(poll(&request, 1, static_cast<int>(left))) > 0;
}

ssize_t Socket::Retry(short event, Time until, const auto& attempt) {
  while (Clock::now() < until) {
    if (has_tls_) ERR_clear_error();
    const ssize_t result = attempt();
    if (result > 0) return result;
    if (has_tls_) {
      const int error = SSL_get_error(session_, static_cast<int>(result));
      if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) break;
      event = error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    } else if (result == 0 || errno != EAGAIN) {
      break;
    }
    if (!Wait(event, until)) break;
  }
  has_timed_out_ = Clock::now() >= until;
  return -1;
}

bool Socket::Handshake() {
  if (!has_tls_) return true;
  return session_ != nullptr && SSL_set_fd(session_, descriptor_) == 1 &&
         Retry(POLLIN, deadline_, [this] { return SSL_accept(session_); }) > 0;
}

std::string Socket::PeerCertificate() const {
  return has_tls_ ? access::PeerCertificate(*session_) : "";
}

Socket::Time Socket::StallDeadline() const {
  return std::min(deadline_, Clock::now() + kStallTimeout);
}

ssize_t Socket::Receive(std::span<char> bytes, Time until) {
  return Retry(POLLIN, until, [&] {
    return has_tls_ ? SSL_read(session_, bytes.data(), IntSize(bytes))
                    : recv(descriptor_, bytes.data(), bytes.size(), 0);
  });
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
  return Retry(POLLOUT, StallDeadline(), [&] {
    return has_tls_ ? SSL_write(session_, bytes.data(), IntSize(bytes))
                    : send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  });
}

bool Socket::HasHungUp() const {
  pollfd request{descriptor_, POLLRDHUP};
  return poll(&request, 1, 0) > 0;
}

void Socket::Linger() {
  if (session_ != nullptr && SSL_is_init_finished(session_) == 1) SSL_shutdown(session_);
  shutdown(descriptor_, SHUT_WR);
  while (Wait(POLLIN, StallDeadline())) {
    if (recv(descriptor_, buffer_.data(), buffer_.size(), 0) <= 0) return;
  }
}

}  // namespace opserve::http
