#include "server/transport/grpc/socket.h"

#include <absl/cleanup/cleanup.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "server/access/tls.h"

namespace opserve::transport {
namespace {

using enum Socket::Outcome;
using grpc_event_engine::experimental::MutableSlice;

constexpr size_t kRecordBytes = SSL3_RT_MAX_PLAIN_LENGTH;

// Short slices are joined, since each would make a TLS record of its own.
Slice TakeRecords(SliceBuffer& data) {
  if (data[0].size() >= kRecordBytes) return data.TakeFirst();
  MutableSlice record = MutableSlice::CreateUninitialized(std::min(data.Length(), kRecordBytes));
  data.MoveFirstNBytesIntoBuffer(record.size(), record.data());
  return Slice(std::move(record));
}

}  // namespace

Socket::Socket(int descriptor, SSL_CTX* tls)
    : descriptor_(descriptor),
      has_tls_(tls != nullptr),
      session_(has_tls_ ? SSL_new(tls) : nullptr) {
  if (!has_tls_) return;
  if (session_ == nullptr || SSL_set_fd(session_, descriptor_) != 1) {
    Shutdown();
    return;
  }
  access::OfferHttp2(*session_);
  // Or each record takes two system calls.
  SSL_set_read_ahead(session_, 1);
  SSL_set_default_read_buffer_len(session_, 64 << 10);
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
  if (!has_tls_) {
    const ssize_t count = recv(descriptor_, bytes.data(), bytes.size(), 0);
    if (count <= 0) return count < 0 && errno == EAGAIN ? kAwaitsInput : kFailed;
    bytes = bytes.first(count);
    return kDone;
  }
  size_t total = 0;
  Outcome outcome = kDone;
  while (outcome == kDone && total < bytes.size()) {
    size_t count = 0;
    outcome = CallTls(
        [&] { return SSL_read_ex(session_, bytes.data() + total, bytes.size() - total, &count); });
    total += count;
  }
  if (total == 0) return outcome;
  if (outcome == kFailed) Shutdown();  // The next call reports it.
  bytes = bytes.first(total);
  return kDone;
}

bool Socket::has_buffered_input() {
  if (!has_tls_) return false;
  const std::lock_guard lock(session_mutex_);
  return SSL_has_pending(session_) == 1;
}

Socket::Outcome Socket::Send(SliceBuffer& data) {
  if (is_shut_down_) return kFailed;
  return has_tls_ ? SendEncrypted(data) : SendPlain(data);
}

Socket::Outcome Socket::SendPlain(SliceBuffer& data) const {
  while (data.Length() > 0) {
    std::array<iovec, 256> parts;
    const msghdr message{.msg_iov = parts.data(),
                         .msg_iovlen = std::min(parts.size(), data.Count())};
    for (size_t i = 0; i < message.msg_iovlen; ++i) {
      parts[i] = {const_cast<uint8_t*>(data[i].data()), data[i].size()};
    }
    const ssize_t count = sendmsg(descriptor_, &message, MSG_NOSIGNAL);
    if (count <= 0) return count < 0 && errno == EAGAIN ? kAwaitsOutput : kFailed;
    SliceBuffer sent;
    data.MoveFirstNBytesIntoSliceBuffer(count, sent);
  }
  return kDone;
}

Socket::Outcome Socket::SendEncrypted(SliceBuffer& data) {
  // OpenSSL writes each record by itself, which would make as many short packets.
  const bool has_several = unsent_.size() + data.Length() > kRecordBytes;
  const auto set_cork = [&](int is_on) {
    if (has_several) setsockopt(descriptor_, IPPROTO_TCP, TCP_CORK, &is_on, sizeof is_on);
  };
  set_cork(1);
  const absl::Cleanup flush = [&] { set_cork(0); };
  while (!unsent_.empty() || data.Length() > 0) {
    if (unsent_.empty()) unsent_ = TakeRecords(data);
    size_t count = 0;
    const Outcome outcome =
        CallTls([&] { return SSL_write_ex(session_, unsent_.data(), unsent_.size(), &count); });
    if (outcome != kDone) return outcome;
    unsent_ = unsent_.RefSubSlice(count, unsent_.size() - count);
  }
  return kDone;
}

void Socket::Shutdown() {
  is_shut_down_ = true;
  shutdown(descriptor_, SHUT_RDWR);
}

}  // namespace opserve::transport
