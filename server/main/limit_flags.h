// The flags of docs/limits.md that bound the engine and the sessions.
#pragma once

#include <cstdint>

namespace CLI {
class App;
}

namespace opserve {

// A size of 0 takes its default from the machine.
struct LimitOptions {
  int64_t memory_limit = 0;
  int64_t metadata_limit = 0;
  int64_t plan_cache = 0;
  int64_t session_quota = 0;
  int client_share_percent = 90;
  int64_t max_sessions = 4096;
  double session_lease_seconds = 60;
  int64_t max_queue = 256;
  double queue_timeout_seconds = 600;
  double run_timeout_seconds = 3600;
  double max_step_work = 1e13;
};

void AddLimitFlags(CLI::App& app, LimitOptions& limits);

}  // namespace opserve
