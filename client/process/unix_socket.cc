#include "client/process/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <system_error>

namespace opserve::client {
namespace {

// A socket's whole path must fit in 107 bytes, and gRPC reads it as part of a URI.
bool SuitsSockets(std::string_view folder) {
  return folder.starts_with('/') && folder.size() <= 72 &&
         folder.find_first_of("%?#") == std::string_view::npos;
}

bool TakesConnections(const std::filesystem::path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.native().copy(address.sun_path, sizeof(address.sun_path) - 1);
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (probe < 0) throw std::system_error(errno, std::generic_category(), "cannot open a socket");
  const bool connected =
      connect(probe, reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0;
  close(probe);
  return connected;
}

}  // namespace

std::filesystem::path MakeSocketFolder() {
  const char* const preferred = std::getenv("TMPDIR");
  const std::string parent = preferred != nullptr && SuitsSockets(preferred) ? preferred : "/tmp";
  std::string path = parent + "/opserve-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot make a folder in " + parent);
  }
  return path;
}

void WaitUntilListening(ChildProcess& server, const std::filesystem::path& socket,
                        std::chrono::seconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!TakesConnections(socket)) {
    if (const std::optional<int> status = server.Wait(std::chrono::milliseconds(2))) {
      throw std::runtime_error("it ended with status " + std::to_string(*status));
    }
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("it was not ready in " + std::to_string(timeout.count()) + " s");
    }
  }
}

}  // namespace opserve::client
