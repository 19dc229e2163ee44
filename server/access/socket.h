// One connection's bytes, with or without TLS. Nothing here blocks.
#pragma once

#include <openssl/types.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>

namespace opserve::access {

// Thread-safe.
class Socket {
 public:
  enum class Outcome { kDone, kAwaitsInput, kAwaitsOutput, kFailed };

  // Takes over a socket that does not block. `tls` may be null.
  Socket(int descriptor, SSL_CTX* tls);
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  int descriptor() const { return descriptor_; }
  bool has_tls() const { return has_tls_; }
  bool is_established() const { return is_established_; }

  // To be repeated until it is done, before anything is received or sent.
  Outcome Handshake();
  // In PEM, and verified. Empty if there is none.
  std::string PeerCertificate();

  // Fills the start of `bytes`, and shortens it to that. It is done if anything came.
  Outcome Receive(std::span<uint8_t>& bytes);
  // Whether TLS holds input that polling the descriptor would miss.
  bool has_buffered_input();
  // Sends the start of `bytes`, and shortens it to that. It is done if anything left.
  Outcome Send(std::span<const uint8_t>& bytes);

  // Tells the peer that nothing more will be sent.
  void EndOutput();
  // Whatever is tried afterwards fails.
  void Shutdown();

 protected:
  // For settings, before the handshake. Null without TLS, or if it could not start.
  SSL* session() const { return session_; }

 private:
  // Makes a call of OpenSSL's that returns 1 if it works.
  Outcome CallTls(const auto& call);

  const int descriptor_;
  const bool has_tls_;
  std::atomic<bool> is_established_ = false, is_shut_down_ = false;
  std::mutex session_mutex_;
  SSL* const session_;
};

}  // namespace opserve::access
