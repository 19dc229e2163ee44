#include "server/metrics/latencies.h"

#include <fmt/format.h>

namespace opserve::metrics {
namespace {

using serving::RequestRecord;

constexpr std::pair<std::string_view, std::chrono::nanoseconds RequestRecord::*> kParts[] = {
    {"request", &RequestRecord::total},
    {"queue", &RequestRecord::queue},
    {"compute_input", &RequestRecord::compute_input},
    {"compute_infer", &RequestRecord::compute_infer},
    {"compute_output", &RequestRecord::compute_output}};

std::vector<double> BucketSeconds() {
  return {1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10};
}

double Seconds(std::chrono::duration<double> duration) { return duration.count(); }

}  // namespace

Latencies::Latencies(const Options& options)
    : request_(BucketSeconds()), queue_(BucketSeconds()), compute_(BucketSeconds()) {
  if (options.histogram_latencies)
    first_response_.emplace(std::vector<double>{100, 500, 2000, 5000});
  if (!options.summary_latencies) return;
  prometheus::Summary::Quantiles quantiles;
  for (const auto& [quantile, error] : options.summary_quantiles)
    quantiles.emplace_back(quantile, error);
  while (summaries_.size() < std::size(kParts)) summaries_.emplace_back(quantiles);
}

void Latencies::Observe(const RequestRecord& request) {
  request_.Observe(Seconds(request.total));
  queue_.Observe(Seconds(request.queue));
  if (!request.is_cache_hit) compute_.Observe(Seconds(request.compute_infer));
  if (first_response_) first_response_->Observe(Seconds(request.total) * 1e3);
  for (size_t i = 0; i < summaries_.size(); ++i) {
    const auto [name, part] = kParts[i];
    if (request.is_cache_hit && name.starts_with("compute")) continue;
    summaries_[i].Observe(Seconds(request.*part) * 1e6);
  }
}

void Latencies::Report(const Labels& labels, Sheet& sheet) const {
  sheet.Histogram("opserve_request_duration_seconds", "The latency of successful requests", labels,
                  request_.Collect().histogram);
  sheet.Histogram("opserve_queue_duration_seconds", "Their time in the queue", labels,
                  queue_.Collect().histogram);
  sheet.Histogram("opserve_compute_duration_seconds", "Their time in the model", labels,
                  compute_.Collect().histogram);
  if (first_response_) {
    sheet.Histogram("nv_inference_first_response_histogram_ms", "Milliseconds to the response",
                    labels, first_response_->Collect().histogram);
  }
  for (size_t i = 0; i < summaries_.size(); ++i) {
    sheet.Summary(fmt::format("nv_inference_{}_summary_us", kParts[i].first),
                  "Microseconds of the last minute's requests", labels,
                  summaries_[i].Collect().summary);
  }
}

}  // namespace opserve::metrics
