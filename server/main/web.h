// The HTTP listeners: one for the inference protocol, and one for metrics.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/http/server.h"
#include "server/main/options.h"

namespace opserve {

class WebListeners {
 public:
  // Does nothing if the port is 0. If the port is only a default and is busy, it warns.
  absl::Status Add(std::string_view purpose, const WebPort& where, int64_t max_body_bytes,
                   http::Handler handler);

  // Such as "REST on 127.0.0.1:8000".
  const std::vector<std::string>& descriptions() const { return descriptions_; }

  // Returns at once. The destructor waits for running requests, which get `grace`.
  void Stop(std::chrono::milliseconds grace);

 private:
  std::vector<std::unique_ptr<http::Server>> servers_;
  std::vector<std::string> descriptions_;
};

// Serves what `scrape` returns at /metrics.
http::Handler MetricsHandler(std::function<std::string()> scrape);

}  // namespace opserve
