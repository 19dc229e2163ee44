// Starts the traces of inference requests, and sends them to a collector.
#pragma once

#include <memory>
#include <string>

#include "server/tracing/options.h"
#include "server/tracing/sampler.h"
#include "server/tracing/span.h"

namespace opserve::tracing {

// Thread-safe. No request waits for the collector: spans that do not fit the queue are dropped.
class Tracer {
 public:
  static absl::StatusOr<std::unique_ptr<Tracer>> Create(const Options& options);
  // Sends the spans that wait.
  ~Tracer();

  // The span of a request to `model`, which records only if the request is sampled.
  Span Begin(const std::string& model, const Span::Context& caller);

  // As Sampler::Update, and gives the settings that then hold.
  absl::StatusOr<Settings> Update(const std::string& model, const Settings& changes);

 private:
  struct Pipeline;

  Tracer() = default;

  Sampler sampler_;
  std::unique_ptr<Pipeline> pipeline_;  // Null unless tracing is enabled.
};

}  // namespace opserve::tracing
