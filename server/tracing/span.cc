#include "server/tracing/span.h"

#include <opentelemetry/trace/context.h>
#include <opentelemetry/trace/propagation/http_trace_context.h>
#include <utf8_validity.h>

#include "server/tracing/span_source.h"

namespace opserve::tracing {
namespace {

namespace otel = opentelemetry;

// One text that is not UTF-8 would make the collector refuse a whole batch.
otel::nostd::string_view Plain(std::string_view text) {
  text = text.substr(0, 1024);
  text = text.substr(0, utf8_range::SpanStructurallyValid(text));
  return {text.data(), text.size()};
}

class Headers final : public otel::context::propagation::TextMapCarrier {
 public:
  explicit Headers(const Span::Context& caller) : caller_(caller) {}

  otel::nostd::string_view Get(otel::nostd::string_view key) const noexcept override {
    return Plain(key == "traceparent" ? caller_.traceparent : caller_.tracestate);
  }
  void Set(otel::nostd::string_view, otel::nostd::string_view) noexcept override {}

 private:
  Span::Context caller_;
};

otel::trace::SpanContext ParentOf(const Span::Context& caller) {
  otel::context::Context none;
  return otel::trace::GetSpan(
             otel::trace::propagation::HttpTraceContext().Extract(Headers(caller), none))
      ->GetContext();
}

}  // namespace

struct Span::Recording {
  Recording(Source from, std::string_view name, const otel::trace::SpanContext& parent, Time start,
            otel::trace::SpanKind kind = otel::trace::SpanKind::kInternal)
      : source(std::move(from)) {
    otel::trace::StartSpanOptions options;
    options.start_steady_time = start;
    options.start_system_time = std::chrono::system_clock::now() - (Time::clock::now() - start);
    options.parent = parent;
    options.kind = kind;
    span = source.tracer->StartSpan(Plain(name), options);
  }

  Source source;
  otel::nostd::shared_ptr<otel::trace::Span> span;
};

bool Span::Context::is_sampled() const {
  return !traceparent.empty() && ParentOf(*this).IsSampled();
}

Span Span::Root(const Source& source, std::string_view name, const Context& caller) {
  Span root;
  root.recording_ = std::make_shared<Recording>(source, name, ParentOf(caller), Time::clock::now(),
                                                otel::trace::SpanKind::kServer);
  return root;
}

Span Span::Child(std::string_view name) const {
  Span child;
  if (recording_ == nullptr) return child;
  child.recording_ = std::make_shared<Recording>(
      recording_->source, name, recording_->span->GetContext(), Time::clock::now());
  return child;
}

void Span::AddChild(std::string_view name, Time start, Time::duration length) const {
  if (recording_ == nullptr) return;
  const Recording child(recording_->source, name, recording_->span->GetContext(), start);
  child.span->End({.end_steady_time = start + length});
}

void Span::Set(std::string_view key, std::string_view text) const {
  if (recording_ != nullptr) recording_->span->SetAttribute(Plain(key), Plain(text));
}

void Span::Set(std::string_view key, int64_t number) const {
  if (recording_ != nullptr) recording_->span->SetAttribute(Plain(key), number);
}

void Span::End(const absl::Status& status) const {
  if (recording_ == nullptr) return;
  if (!status.ok()) {
    recording_->span->SetStatus(otel::trace::StatusCode::kError, Plain(status.message()));
  }
  recording_->span->End();
}

}  // namespace opserve::tracing
