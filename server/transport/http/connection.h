// The requests of one HTTP connection: cpp-httplib parses them, and this decides what gets in.
#pragma once

#include <atomic>
#include <string>

#include "server/access/connections.h"
#include "server/access/policy.h"
#include "server/transport/http/message.h"

namespace opserve::http {

// What the connections of a port share.
struct Site {
  access::Policy& policy;
  const int64_t max_body_bytes;
  const Handler handler;
  access::Connections connections{policy.limits.max_connections};
  std::atomic<bool> keeps_alive = true;
  std::atomic<int> running_requests = 0;
};

// Takes over the socket, and returns once it is closed.
void ServeConnection(Site& site, int socket, const std::string& peer);

}  // namespace opserve::http
