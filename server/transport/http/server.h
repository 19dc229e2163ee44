// An HTTP/1.1 server with a thread for each connection, so that no caller waits for another's.
// Every request but a health probe is authenticated here, before its body is read.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "kernels/core/status.h"
#include "server/access/policy.h"
#include "server/transport/http/message.h"

namespace opserve::http {

class Server {
 public:
  // `policy` outlives the result. `max_body_bytes` applies after decompression. `handler` is called
  // on many threads at once.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const std::string& host, int port,
                                                       access::Policy& policy,
                                                       int64_t max_body_bytes, Handler handler);
  // Closes every connection, and waits for the handlers, whose requests are then abandoned.
  ~Server();

  // From now on each reply ends its connection, so that callers move to another server.
  void StopKeepingAlive();
  void ClosePort();
  // Whether any request but a probe is being read, handled or answered.
  bool is_busy() const;

 private:
  class Impl;

  explicit Server(std::unique_ptr<Impl> impl);

  const std::unique_ptr<Impl> impl_;
};

}  // namespace opserve::http
