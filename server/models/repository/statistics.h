// What one version of a model has done since it was first loaded.
#pragma once

#include <chrono>
#include <map>
#include <mutex>

#include "server/models/repository/options.h"

namespace opserve::serving {

// Thread-safe.
class Statistics {
 public:
  using Duration = std::chrono::nanoseconds;

  struct Executions {
    uint64_t count = 0;
    Duration compute_input{}, compute_infer{};
  };

  struct Totals {
    std::chrono::system_clock::time_point last_request;
    uint64_t successes = 0, rows = 0;
    Duration total{}, queue{}, compute_input{}, compute_infer{}, compute_output{};  // Of successes.
    uint64_t rejected = 0, canceled = 0, backend_failures = 0, other_failures = 0;
    Duration total_of_failures{};
    std::map<int64_t, Executions> executions;  // By their rows.
    uint64_t fallback_executions = 0;
    uint64_t cache_hits = 0, cache_misses = 0;    // Among the successes. A hit counts no rows.
    Duration total_of_hits{}, total_of_misses{};  // In the response cache.
    Duration last_load{};
  };

  // Where rows are not bounded, the executions of further sizes count as of size 0.
  static constexpr size_t kMaxSizes = 4096;

  // `was_valid` says whether the request got as far as the queue.
  void AddRequest(const RequestRecord& request, int64_t rows, bool was_valid);
  void AddExecution(int64_t rows, Duration compute_input, Duration compute_infer, bool fell_back);
  void NoteLoad(Duration duration);

  Totals totals() const;

 private:
  mutable std::mutex mutex_;
  Totals totals_;
};

}  // namespace opserve::serving
