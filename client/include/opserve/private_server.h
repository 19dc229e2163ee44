// A server of a program's own, on a Unix socket that only its user can reach.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "opserve/api.h"

namespace opserve::client {

// Runs $OPSERVE_SERVER_PROGRAM, or else the opserved that was installed with this library, until
// this object or the thread that made it ends. So make it on the main thread.
class OPSERVE_API PrivateServer {
 public:
  // `flags` are opserved's. Returns once it takes connections, and throws Error if it never does.
  explicit PrivateServer(std::vector<std::string> flags = {});
  ~PrivateServer();

  const std::string& address() const;

  // Removes the socket, so that not even killing every process can leave it behind.
  // The connections made so far go on.
  void StopListening();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace opserve::client
