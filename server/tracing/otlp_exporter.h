// Sends spans to a collector as OTLP over HTTP. OpenTelemetry's own exporter for that would bring
// libcurl and ICU, which are larger than the server.
#pragma once

#include <opentelemetry/sdk/trace/exporter.h>

#include <memory>
#include <string>

namespace opserve::tracing {

// `url` starts with http:// or https://.
std::unique_ptr<opentelemetry::sdk::trace::SpanExporter> CreateOtlpExporter(const std::string& url);

}  // namespace opserve::tracing
