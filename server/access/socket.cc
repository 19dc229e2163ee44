#include "server/access/socket.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "server/access/tls.h"

namespace opserve::access {

using enum Socket::Outcome;

Socket::Socket(int descriptor, SSL_CTX* tls)
    : descriptor_(descriptor),
      has_tls_(tls != nullptr),
      session_(has_tls_ ? SSL_new(tls) : nullptr) {
  if (has_tls_ && (session_ == nullptr || SSL_set_fd(session_, descriptor_) != 1)) Shutdown();
}

Socket::~Socket() {
  SSL_free(session_);
  close(descriptor_);
}

Socket::Outcome Socket::CallTls(const auto& call) {
  const std::lock_guard lock(session_mutex_);
  ERR_clear_error();
  switch (SSL_get_error(session_, call())) {
    case SSL_ERROR_NONE: return kDone;
    case SSL_ERROR_WANT_READ: return kAwaitsInput;
    case SSL_ERROR_WANT_WRITE: return kAwaitsOutput;
    default: return kFailed;
  }
}

Socket::Outcome Socket::Handshake() {
  if (is_shut_down_) return kFailed;
  const Outcome outcome = has_tls_ ? CallTls([this] { return SSL_accept(session_); }) : kDone;
  is_established_ = outcome == kDone;
  return outcome;
}

std::string Socket::PeerCertificate() {
  const std::lock_guard lock(session_mutex_);
  return has_tls_ ? access::PeerCertificate(*session_) : "";
}

Socket::Outcome Socket::Receive(std::span<uint8_t>& bytes) {
  if (is_shut_down_) return kFailed;
  if (has_tls_) {
    size_t count = 0;
    const Outcome outcome =
        CallTls([&] { return SSL_read_ex(session_, bytes.data(), bytes.size(), &count); });
    if (outcome == kDone) bytes = bytes.first(count);
    return outcome;
  }
  const ssize_t count = recv(descriptor_, bytes.data(), bytes.size(), 0);
  if (count <= 0) return count < 0 && errno == EAGAIN ? kAwaitsInput : kFailed;
  bytes = bytes.first(count);
  return kDone;
}

bool Socket::has_buffered_input() {
  if (!has_tls_) return false;
  const std::lock_guard lock(session_mutex_);
  return SSL_has_pending(session_) == 1;
}

Socket::Outcome Socket::Send(std::span<const uint8_t>& bytes) {
  if (is_shut_down_) return kFailed;
  if (has_tls_) {
    size_t count = 0;
    const Outcome outcome =
        CallTls([&] { return SSL_write_ex(session_, bytes.data(), bytes.size(), &count); });
    if (outcome == kDone) bytes = bytes.first(count);
    return outcome;
  }
  const ssize_t count = send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (count <= 0) return count < 0 && errno == EAGAIN ? kAwaitsOutput : kFailed;
  bytes = bytes.first(count);
  return kDone;
}

void Socket::EndOutput() {
  const std::lock_guard lock(session_mutex_);
  if (session_ != nullptr && SSL_is_init_finished(session_) == 1) SSL_shutdown(session_);
  shutdown(descriptor_, SHUT_WR);
}

void Socket::Shutdown() {
  is_shut_down_ = true;
  shutdown(descriptor_, SHUT_RDWR);
}

}  // namespace opserve::access
