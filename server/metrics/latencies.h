// How the times of one version's successful requests are distributed.
#pragma once

#include <prometheus/histogram.h>
#include <prometheus/summary.h>

#include <deque>
#include <optional>

#include "server/metrics/options.h"
#include "server/metrics/sheet.h"
#include "server/models/repository/options.h"

namespace opserve::metrics {

class Latencies {
 public:
  explicit Latencies(const Options& options);

  void Observe(const serving::RequestRecord& request);
  void Report(const Labels& labels, Sheet& sheet) const;

 private:
  prometheus::Histogram request_, queue_, compute_;
  std::optional<prometheus::Histogram> first_response_;
  std::deque<prometheus::Summary> summaries_;  // Of each part of a request, or none.
};

}  // namespace opserve::metrics
