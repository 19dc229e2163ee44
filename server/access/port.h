// A TCP port or a Unix socket. Both transports accept their own connections, so that Connections
// can bound them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "kernels/core/status.h"

namespace opserve::access {

class Port {
 public:
  // The name of every peer of a Unix socket.
  static constexpr std::string_view kUnixPeer = "unix";

  // It takes over the socket, which does not block. It is called on the port's own threads. An IPv4
  // peer has one name, even on an IPv6 socket.
  using Receiver = std::function<void(int socket, const std::string& peer)>;

  // Listens on every address of `host`. "0.0.0.0" and "::" both mean all of IPv4 and IPv6.
  static absl::StatusOr<std::unique_ptr<Port>> Open(const std::string& host, int number);
  // Replaces a socket's file that is there, and removes its own at the end.
  static absl::StatusOr<std::unique_ptr<Port>> OpenUnix(const std::string& path);
  // Refuses new connections, and waits for any call of the receiver.
  ~Port();

  void Accept(const Receiver& receiver);

 private:
  Port() = default;

  std::string path_;
  std::vector<int> sockets_;
  std::vector<std::jthread> acceptors_;
};

}  // namespace opserve::access
