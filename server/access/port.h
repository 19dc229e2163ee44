// A TCP port. Both transports accept their own connections, so that Connections can bound them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "kernels/core/status.h"

namespace opserve::access {

// Names the other end of a connection. An IPv4 host has one name, even on an IPv6 socket.
std::string PeerName(std::string_view numeric_host, std::string_view port);

class Port {
 public:
  // It takes over the socket, which does not block. It is called on the port's own threads.
  using Receiver = std::function<void(int socket, const std::string& peer)>;

  // Listens on every address of `host`. "0.0.0.0" and "::" both mean all of IPv4 and IPv6.
  static absl::StatusOr<std::unique_ptr<Port>> Open(const std::string& host, int number);
  // Refuses new connections, and waits for any call of the receiver.
  ~Port();

  void Accept(const Receiver& receiver);

 private:
  Port() = default;

  std::vector<int> sockets_;
  std::vector<std::jthread> acceptors_;
};

}  // namespace opserve::access
