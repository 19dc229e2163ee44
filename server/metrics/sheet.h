// The figures of one scrape, gathered from wherever they are kept.
#pragma once

#include <prometheus/metric_family.h>

#include <string>
#include <string_view>
#include <vector>

namespace opserve::metrics {

using Labels = std::vector<prometheus::ClientMetric::Label>;

class Sheet {
 public:
  void Counter(std::string_view name, std::string_view help, Labels labels, double value);
  void Gauge(std::string_view name, std::string_view help, Labels labels, double value);
  void Histogram(std::string_view name, std::string_view help, Labels labels,
                 prometheus::ClientMetric::Histogram value);
  void Summary(std::string_view name, std::string_view help, Labels labels,
               prometheus::ClientMetric::Summary value);

  // In Prometheus's text format.
  std::string Text() const;

 private:
  prometheus::ClientMetric& Add(prometheus::MetricType type, std::string_view name,
                                std::string_view help, Labels labels);

  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace opserve::metrics
