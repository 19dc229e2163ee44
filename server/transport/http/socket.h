// An HTTP connection's bytes, with calls that block. No wait lasts beyond its deadline.
#pragma once

#include <array>
#include <span>
#include <string>

#include "server/access/socket.h"
#include "server/access/transport_limits.h"

namespace opserve::http {

class Socket {
 public:
  // Takes over a socket that does not block. `tls` may be null.
  Socket(int descriptor, SSL_CTX* tls) : socket_(descriptor, tls) {}

  int descriptor() const { return socket_.descriptor(); }
  void set_deadline(access::Clock::time_point deadline) { deadline_ = deadline; }

  bool Handshake();
  // In PEM, and verified. Empty if there is none.
  std::string PeerCertificate() { return socket_.PeerCertificate(); }

  // Whether a request has begun, by the deadline. A few empty lines before it are skipped.
  bool AwaitRequest();
  // These two give the count, or -1. They also give up after 30 seconds with no progress.
  ssize_t Read(std::span<char> bytes);
  ssize_t Write(std::span<const char> bytes);

  bool has_timed_out() const { return has_timed_out_; }
  bool HasHungUp() const;
  // Ends the output, and discards input until the peer closes too. Closing on unread input would
  // reset the connection, and a caller that is still sending would never see its refusal.
  void Linger();

 private:
  using Time = access::Clock::time_point;

  // Repeats `attempt`, which is a call on `socket_`, while it would block.
  bool Retry(Time until, const auto& attempt);
  bool Wait(short event, Time until) const;
  ssize_t Receive(std::span<char> bytes, Time until);
  bool Refill(Time until);
  Time StallDeadline() const;

  access::Socket socket_;
  Time deadline_;
  bool has_timed_out_ = false;
  std::array<char, 4096> buffer_;
  std::span<const char> unread_;
};

}  // namespace opserve::http
