// What spans are started from. It keeps OpenTelemetry's headers out of span.h.
#pragma once

#include <opentelemetry/trace/tracer.h>

#include "server/tracing/span.h"

namespace opserve::tracing {

struct Span::Source {
  opentelemetry::nostd::shared_ptr<opentelemetry::trace::Tracer> tracer;
};

}  // namespace opserve::tracing
