#include "server/metrics/sheet.h"

#include <prometheus/text_serializer.h>

#include <algorithm>

namespace opserve::metrics {

using prometheus::MetricType;

void Sheet::Counter(std::string_view name, std::string_view help, Labels labels, double value) {
  Add(MetricType::Counter, name, help, std::move(labels)).counter.value = value;
}

void Sheet::Gauge(std::string_view name, std::string_view help, Labels labels, double value) {
  Add(MetricType::Gauge, name, help, std::move(labels)).gauge.value = value;
}

void Sheet::Histogram(std::string_view name, std::string_view help, Labels labels,
                      prometheus::ClientMetric::Histogram value) {
  Add(MetricType::Histogram, name, help, std::move(labels)).histogram = std::move(value);
}

void Sheet::Summary(std::string_view name, std::string_view help, Labels labels,
                    prometheus::ClientMetric::Summary value) {
  Add(MetricType::Summary, name, help, std::move(labels)).summary = std::move(value);
}

std::string Sheet::Text() const { return prometheus::TextSerializer().Serialize(families_); }

prometheus::ClientMetric& Sheet::Add(MetricType type, std::string_view name, std::string_view help,
                                     Labels labels) {
  auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
  if (family == families_.end()) {
    family = families_.insert(family, {std::string(name), std::string(help), type});
  }
  family->metric.push_back({.label = std::move(labels)});
  return family->metric.back();
}

}  // namespace opserve::metrics
