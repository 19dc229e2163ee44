// An HTTP/1.1 server with a thread for each connection, so that no caller waits for another's.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "kernels/core/status.h"
#include "server/http/message.h"

namespace opserve::http {

class Server {
 public:
  static constexpr int kMaxConnections = 4096;

  // `max_body_bytes` applies after decompression. All bodies together may take four times that, or
  // 1 GiB if that is more. `handler` is called on many threads at once.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const std::string& host, int port,
                                                       int64_t max_body_bytes, Handler handler);
  // Waits for the requests that are running.
  ~Server();

  // Takes no more requests, and tells those still running after `grace` that they are abandoned.
  // Returns at once.
  void Stop(std::chrono::milliseconds grace);

 private:
  class Impl;

  explicit Server(std::unique_ptr<Impl> impl);

  const std::unique_ptr<Impl> impl_;
};

}  // namespace opserve::http
