// Repeats a call, and sums up its times.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <vector>

namespace opserve::client::cli {

struct Timing {
  double median_ms = 0;
  double min_ms = 0;
  double p99_ms = 0;
  int64_t runs = 0;
  double runs_per_second = 0;
};

// `samples_ms` is not empty, and took `seconds` in all.
Timing Summarize(std::vector<double> samples_ms, double seconds);

// Calls `run`, which returns its own time in milliseconds, back to back on `callers` threads: first
// to warm up, and then for `duration`, but at least once on each. Passes on what it throws.
Timing Measure(const std::function<double()>& run, std::chrono::duration<double> duration,
               int callers);

}  // namespace opserve::client::cli
