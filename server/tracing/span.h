// A timed part of a traced request.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string_view>

namespace opserve::tracing {

// The default records nothing, nor do its children, and costs nothing. Copies share the span, which
// ends with the last of them at the latest. Thread-safe.
class Span {
 public:
  using Time = std::chrono::steady_clock::time_point;
  struct Source;

  // A caller's W3C headers.
  struct Context {
    std::string_view traceparent, tracestate;

    // Whether it names a trace that the caller records.
    bool is_sampled() const;
  };

  Span() = default;
  // `source` is the tracer's.
  static Span Root(const Source& source, std::string_view name, const Context& caller);

  Span Child(std::string_view name) const;
  void AddChild(std::string_view name, Time start, Time::duration length) const;

  // A text may be a caller's.
  void Set(std::string_view key, std::string_view text) const;
  void Set(std::string_view key, int64_t number) const;
  void End(const absl::Status& status) const;

 private:
  struct Recording;

  std::shared_ptr<const Recording> recording_;
};

}  // namespace opserve::tracing
