// What --trace-config decides.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

namespace opserve::tracing {

// By Triton's names: trace_level, trace_rate and trace_count.
using Settings = std::map<std::string, std::vector<std::string>>;

struct Options {
  bool is_enabled = false;
  Settings settings;
  std::string url = "http://localhost:4318/v1/traces";
  std::map<std::string, std::string> resource;
  // Spans wait in a queue, and leave it in batches.
  size_t max_queue_size = 2048, max_batch_size = 512;
  std::chrono::milliseconds delay{5000};
};

}  // namespace opserve::tracing
