#include "server/transport/grpc/socket.h"

#include <absl/cleanup/cleanup.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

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

Socket::Socket(int descriptor, SSL_CTX* tls) : access::Socket(descriptor, tls) {
  if (session() == nullptr) return;
  access::OfferHttp2(*session());
  // Or each record takes two system calls.
  SSL_set_read_ahead(session(), 1);
  SSL_set_default_read_buffer_len(session(), 64 << 10);
}

Socket::Outcome Socket::ReceiveAvailable(std::span<uint8_t>& bytes) {
  if (!has_tls()) return Receive(bytes);
  size_t total = 0;
  Outcome outcome = kDone;
  while (outcome == kDone && total < bytes.size()) {
    std::span<uint8_t> record = bytes.subspan(total);
    outcome = Receive(record);
    if (outcome == kDone) total += record.size();
  }
  if (total == 0) return outcome;
  if (outcome == kFailed) Shutdown();  // The next call reports it.
  bytes = bytes.first(total);
  return kDone;
}

Socket::Outcome Socket::SendAll(SliceBuffer& data) {
  return has_tls() ? SendEncrypted(data) : SendPlain(data);
}

Socket::Outcome Socket::SendPlain(SliceBuffer& data) const {
  while (data.Length() > 0) {
    std::array<iovec, 256> parts;
    const msghdr message{.msg_iov = parts.data(),
                         .msg_iovlen = std::min(parts.size(), data.Count())};
    for (size_t i = 0; i < message.msg_iovlen; ++i) {
      parts[i] = {const_cast<uint8_t*>(data[i].data()), data[i].size()};
    }
    const ssize_t count = sendmsg(descriptor(), &message, MSG_NOSIGNAL);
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
    if (has_several) setsockopt(descriptor(), IPPROTO_TCP, TCP_CORK, &is_on, sizeof is_on);
  };
  set_cork(1);
  const absl::Cleanup flush = [&] { set_cork(0); };
  while (!unsent_.empty() || data.Length() > 0) {
    if (unsent_.empty()) unsent_ = TakeRecords(data);
    std::span<const uint8_t> sent(unsent_.data(), unsent_.size());
    if (const Outcome outcome = Send(sent); outcome != kDone) return outcome;
    unsent_ = unsent_.RefSubSlice(sent.size(), unsent_.size() - sent.size());
  }
  return kDone;
}

}  // namespace opserve::transport
