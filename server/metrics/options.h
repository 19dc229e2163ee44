// What --metrics-config decides.
#pragma once

#include <utility>
#include <vector>

namespace opserve::metrics {

struct Options {
  bool counter_latencies = true, summary_latencies = false, histogram_latencies = false;
  // Each with its allowed error.
  std::vector<std::pair<double, double>> summary_quantiles = {
      {0.5, 0.05}, {0.9, 0.01}, {0.95, 0.001}, {0.99, 0.001}, {0.999, 0.001}};
};

}  // namespace opserve::metrics
