// One gRPC connection's bytes, with or without TLS. Nothing here blocks.
#pragma once

#include <grpc/event_engine/slice_buffer.h>
#include <openssl/types.h>

#include <atomic>
#include <mutex>
#include <span>
#include <string>

namespace opserve::transport {

using grpc_event_engine::experimental::Slice;
using grpc_event_engine::experimental::SliceBuffer;

// Thread-safe, but two sends may not overlap.
class Socket {
 public:
  enum class Outcome { kDone, kAwaitsInput, kAwaitsOutput, kFailed };

  // Takes over a socket that does not block. `tls` may be null.
  Socket(int descriptor, SSL_CTX* tls);
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  int descriptor() const { return descriptor_; }
  bool is_established() const { return is_established_; }

  // To be repeated until it is done, before anything is received or sent.
  Outcome Handshake();
  // As access::PeerCertificate gives it.
  std::string PeerCertificate();

  // Fills the start of `bytes`, and shortens it to that. It is done if anything came.
  Outcome Receive(std::span<uint8_t>& bytes);
  // Whether TLS holds input that polling the descriptor would miss.
  bool has_buffered_input();
  // Removes from `data` what it has taken. It is done once all has left.
  Outcome Send(SliceBuffer& data);

  // Whatever is tried afterwards fails.
  void Shutdown();

 private:
  Outcome SendPlain(SliceBuffer& data) const;
  Outcome SendEncrypted(SliceBuffer& data);
  // Makes a call of OpenSSL's that returns 1 if it works.
  Outcome CallTls(const auto& call);

  const int descriptor_;
  const bool has_tls_;
  std::atomic<bool> is_established_ = false, is_shut_down_ = false;
  Slice unsent_;  // Taken from the data to send, and yet to be encrypted.
  std::mutex session_mutex_;
  SSL* const session_;
};

}  // namespace opserve::transport
