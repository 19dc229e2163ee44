#include "server/tracing/tracer.h"

#include <opentelemetry/sdk/common/global_log_handler.h>
#include <opentelemetry/sdk/trace/batch_span_processor.h>
#include <opentelemetry/sdk/trace/batch_span_processor_options.h>
#include <opentelemetry/sdk/trace/tracer_provider.h>

#include <algorithm>

#include "kernels/core/version.h"
#include "server/tracing/otlp_exporter.h"
#include "server/tracing/span_source.h"

namespace opserve::tracing {
namespace {

namespace sdk = opentelemetry::sdk;

std::unique_ptr<sdk::trace::SpanProcessor> ProcessorOf(const Options& options) {
  sdk::trace::BatchSpanProcessorOptions batching;
  batching.max_queue_size = options.max_queue_size;
  batching.max_export_batch_size = std::min(options.max_batch_size, options.max_queue_size);
  batching.schedule_delay_millis = options.delay;
  return std::make_unique<sdk::trace::BatchSpanProcessor>(CreateOtlpExporter(options.url),
                                                          batching);
}

sdk::resource::Resource ResourceOf(const Options& options) {
  sdk::resource::ResourceAttributes attributes{{"service.name", "opserve"}};
  for (const auto& [key, value] : options.resource) attributes[key] = value;
  return sdk::resource::Resource::Create(attributes);
}

}  // namespace

struct Tracer::Pipeline {
  explicit Pipeline(const Options& options)
      : provider(ProcessorOf(options), ResourceOf(options)),
        source{provider.GetTracer("opserve", std::string(kVersion))} {}

  sdk::trace::TracerProvider provider;
  Span::Source source;
};

absl::StatusOr<std::unique_ptr<Tracer>> Tracer::Create(const Options& options) {
  std::unique_ptr<Tracer> tracer(new Tracer);
  RETURN_IF_ERROR(tracer->sampler_.Update("", options.is_enabled ? options.settings : Settings()));
  if (!options.is_enabled) return tracer;
  // Its lines would pass the server's log by.
  using sdk::common::internal_log::GlobalLogHandler;
  GlobalLogHandler::SetLogLevel(sdk::common::internal_log::LogLevel::None);
  tracer->pipeline_ = std::make_unique<Pipeline>(options);
  return tracer;
}

Tracer::~Tracer() = default;

Span Tracer::Begin(const std::string& model, const Span::Context& caller) {
  if (!sampler_.may_sample() || !sampler_.Sample(model, caller.is_sampled())) return {};
  return Span::Root(pipeline_->source, "InferRequest", caller);
}

absl::StatusOr<Settings> Tracer::Update(const std::string& model, const Settings& changes) {
  const auto levels = changes.find("trace_level");
  if (pipeline_ == nullptr && levels != changes.end() &&
      std::ranges::count(levels->second, "TIMESTAMPS") > 0) {
    return Error(Reason::kInvalidRequest,
                 "tracing needs a server that was started with --trace-config mode=opentelemetry");
  }
  RETURN_IF_ERROR(sampler_.Update(model, changes));
  Settings settings = sampler_.SettingsOf(model);
  settings["trace_mode"] = {"opentelemetry"};
  return settings;
}

}  // namespace opserve::tracing
