#include "server/log/log.h"

#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink.h>
#include <absl/log/log_sink_registry.h>
#include <fmt/chrono.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

namespace opserve {
namespace {

using Json = nlohmann::ordered_json;

// More members for the line that this thread is logging.
thread_local const Json* line_fields = nullptr;

class JsonFormatter final : public spdlog::formatter {
 public:
  void format(const spdlog::details::log_msg& message, spdlog::memory_buf_t& text) override {
    const auto view = [](const auto& span) { return std::string_view(span.data(), span.size()); };
    const auto time = std::chrono::floor<std::chrono::milliseconds>(message.time);
    Json line = {{"time", fmt::format("{:%FT%T}Z", time)},
                 {"level", view(spdlog::level::to_string_view(message.level))},
                 {"message", view(message.payload)}};
    if (line_fields != nullptr) line.update(*line_fields);
    // As ASCII, since some readers also end a line at U+2028 and the like.
    text.append(line.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n');
  }

  std::unique_ptr<formatter> clone() const override { return std::make_unique<JsonFormatter>(); }
};

// gRPC and Protobuf log through Abseil.
class AbseilSink final : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    const bool is_error = entry.log_severity() >= absl::LogSeverity::kError;
    spdlog::log(is_error ? spdlog::level::err : spdlog::level::debug, "{}", entry.text_message());
  }
};

std::string_view Head(std::string_view text) { return text.substr(0, 1024); }

}  // namespace

void StartLogging(LogFormat format, const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("opserved"));
  spdlog::set_level(spdlog::level::from_str(level));
  if (format == LogFormat::kJson) spdlog::set_formatter(std::make_unique<JsonFormatter>());
  if (std::getenv("GRPC_TRACE") != nullptr) {
    spdlog::warn("GRPC_TRACE has no effect, since it would log tokens and sessions' ids");
    unsetenv("GRPC_TRACE");
  }
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new AbseilSink);
}

void LogRequest(const LoggedRequest& request, const absl::Status& status) {
  const auto level = absl::IsInternal(status) ? spdlog::level::err : spdlog::level::debug;
  if (!spdlog::should_log(level)) return;
  const std::chrono::duration<double, std::milli> duration =
      std::chrono::steady_clock::now() - request.start;
  const std::string code = absl::StatusCodeToString(status.code());
  const Json fields = {{"request_id", Head(request.id)},
                       {"method", Head(request.method)},
                       {"model", Head(request.model)},
                       {"code", code},
                       {"duration_ms", duration.count()}};
  line_fields = &fields;
  spdlog::log(level, "request {:?} to {:?} of model {:?}: {} after {:.3f} ms{}", Head(request.id),
              Head(request.method), Head(request.model), code, duration.count(),
              status.ok() ? "" : fmt::format(": {:?}", Head(status.message())));
  line_fields = nullptr;
}

}  // namespace opserve
