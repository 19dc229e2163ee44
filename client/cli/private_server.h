// The server that the CLI starts when none is named.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "client/process/child_process.h"

namespace opserve::client::cli {

// A socket's folder that is removed with this object, or if this process is killed first.
// Make it before any thread starts.
class SocketFolder {
 public:
  SocketFolder();
  SocketFolder(const SocketFolder&) = delete;
  SocketFolder& operator=(const SocketFolder&) = delete;
  ~SocketFolder();

  const std::filesystem::path& socket() const { return socket_; }

 private:
  // A killed process cannot tidy up, so a forked one does, once this pipe closes.
  std::filesystem::path socket_;
  int pipe_ = -1;
  pid_t remover_ = -1;
};

// Runs $OPSERVE_SERVER_PROGRAM, or else the opserved beside this program, until this object or
// this process ends. Make it on the main thread, before any other starts.
class PrivateServer {
 public:
  // Returns once it takes connections. Throws Error if it does not start.
  explicit PrivateServer(std::vector<std::string> flags);

  const std::string& address() const { return address_; }

  // Removes the socket, so that not even killing every process can leave it behind.
  // The connections made so far go on.
  void StopListening() { folder_.reset(); }

 private:
  std::unique_ptr<SocketFolder> folder_;
  std::string address_;
  std::unique_ptr<ChildProcess> process_;
};

}  // namespace opserve::client::cli
