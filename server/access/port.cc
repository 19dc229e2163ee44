#include "server/access/port.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/strip.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <set>
#include <system_error>

namespace opserve::access {
namespace {

void SetOption(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

std::string NameOf(const sockaddr* address, socklen_t length) {
  if (address->sa_family == AF_UNIX) return std::string(Port::kUnixPeer);
  char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
  getnameinfo(address, length, host, sizeof host, port, sizeof port,
              NI_NUMERICHOST | NI_NUMERICSERV);
  const std::string_view without_zone(host, std::strcspn(host, "%"));
  return fmt::format("{}:{}", absl::StripPrefix(without_zone, "::ffff:"), port);
}

void RemoveSocketFile(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) unlink(path.c_str());
}

// The socket, or minus errno.
int Listen(const addrinfo& address) {
  const int listener = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (listener < 0) return -errno;
  SetOption(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  if (address.ai_family == AF_INET6) SetOption(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(listener, address.ai_addr, address.ai_addrlen) == 0 &&
      listen(listener, SOMAXCONN) == 0) {
    return listener;
  }
  const int error = errno;
  close(listener);
  return -error;
}

// Addresses that this machine lacks are passed over.
absl::Status ListenOnAll(const std::string& host, int port, std::vector<int>& sockets) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    return absl::UnavailableError(gai_strerror(error));
  }
  const absl::Cleanup release = [found] { freeaddrinfo(found); };
  std::set<std::string> seen;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    if (!seen.insert(NameOf(each->ai_addr, each->ai_addrlen)).second) continue;
    if (const int result = Listen(*each); result >= 0) {
      sockets.push_back(result);
    } else if (result != -EADDRNOTAVAIL && result != -EAFNOSUPPORT) {
      return absl::UnavailableError("the port is taken, or this process may not listen there");
    }
  }
  return absl::OkStatus();
}

void AcceptUntil(const std::stop_token& stop, int listener, const Port::Receiver& receiver) {
  while (!stop.stop_requested()) {
    sockaddr_storage storage{};
    auto* peer = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = sizeof storage;
    const int socket = accept4(listener, peer, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket >= 0) {
      SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
      receiver(socket, NameOf(peer, length));
    } else if (!stop.stop_requested()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));  // Descriptors may have run out.
    }
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Port>> Port::Open(const std::string& host, int number) {
  std::unique_ptr<Port> port(new Port);
  const bool is_any = host.empty() || host == "0.0.0.0" || host == "::";
  RETURN_IF_ERROR(ListenOnAll(is_any ? "::" : host, number, port->sockets_));
  if (is_any && port->sockets_.empty()) {
    RETURN_IF_ERROR(ListenOnAll("0.0.0.0", number, port->sockets_));
  }
  if (port->sockets_.empty()) return absl::UnavailableError("this machine has no such address");
  return port;
}

absl::StatusOr<std::unique_ptr<Port>> Port::OpenUnix(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return absl::UnavailableError("the path is too long");
  path.copy(address.sun_path, path.size());
  RemoveSocketFile(path);
  const int result = Listen({.ai_family = AF_UNIX,
                             .ai_addrlen = sizeof address,
                             .ai_addr = reinterpret_cast<sockaddr*>(&address)});
  if (result < 0) return absl::UnavailableError(std::generic_category().message(-result));
  std::unique_ptr<Port> port(new Port);
  port->path_ = path;
  port->sockets_.push_back(result);
  return port;
}

Port::~Port() {
  if (!path_.empty()) RemoveSocketFile(path_);
  for (std::jthread& acceptor : acceptors_) acceptor.request_stop();
  for (const int socket : sockets_) shutdown(socket, SHUT_RDWR);  // Ends a wait in accept.
  acceptors_.clear();
  for (const int socket : sockets_) close(socket);
}

void Port::Accept(const Receiver& receiver) {
  for (const int socket : sockets_) acceptors_.emplace_back(AcceptUntil, socket, receiver);
}

}  // namespace opserve::access
