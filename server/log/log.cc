#include "server/log/log.h"

#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink.h>
#include <absl/log/log_sink_registry.h>
#include <fmt/chrono.h>
#include <spdlog/details/os.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <ctime>
#include <nlohmann/json.hpp>

#include "server/log/stderr_sink.h"

namespace opserve {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kLoggerName = "opserved";

// For `LogCrash`, which can use neither spdlog nor the time zone's rules.
StderrSink* sink = nullptr;
bool is_json = false;
std::chrono::seconds utc_offset;

// More members for the line that this thread is logging.
thread_local const Json* line_fields = nullptr;

std::atomic<LogLevels> log_levels;

bool IsWritten(spdlog::level::level_enum level, const LogLevels& levels) {
  switch (level) {
    case spdlog::level::trace: return false;
    case spdlog::level::debug: return levels.verbosity > 0;
    case spdlog::level::info: return levels.info;
    case spdlog::level::warn: return levels.warning;
    case spdlog::level::err: return levels.error;
    default: return true;
  }
}

// spdlog itself has only a threshold.
class Logger final : public spdlog::logger {
 public:
  using logger::logger;

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (IsWritten(message.level, log_levels)) logger::sink_it_(message);
  }
};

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
  sink = new StderrSink(kLoggerName);
  spdlog::set_default_logger(
      std::make_shared<Logger>(kLoggerName, spdlog::sink_ptr(sink, [](auto*) {})));
  std::atexit([] { sink->AwaitQueued(); });
  const spdlog::level::level_enum least = spdlog::level::from_str(level);
  SetLogLevels({.verbosity = least <= spdlog::level::debug,
                .info = least <= spdlog::level::info,
                .warning = least <= spdlog::level::warn});
  is_json = format == LogFormat::kJson;
  if (is_json) {
    spdlog::set_formatter(std::make_unique<JsonFormatter>());
  } else {
    utc_offset = std::chrono::seconds(spdlog::details::os::localtime().tm_gmtoff);
  }
  if (std::getenv("GRPC_TRACE") != nullptr) {
    spdlog::warn("GRPC_TRACE has no effect, since it would log tokens and sessions' ids");
    unsetenv("GRPC_TRACE");
  }
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new AbseilSink);
}

LogLevels CurrentLogLevels() { return log_levels; }

void SetLogLevels(const LogLevels& levels) {
  log_levels = levels;
  spdlog::set_level(levels.verbosity > 0 ? spdlog::level::debug : spdlog::level::info);
}

void LogCrash(std::string_view message) {
  using std::chrono::floor;
  const auto now = floor<std::chrono::milliseconds>(std::chrono::system_clock::now()) + utc_offset;
  const std::chrono::year_month_day date(floor<std::chrono::days>(now));
  const std::chrono::hh_mm_ss time(now - floor<std::chrono::days>(now));
  std::array<char, 2048> line;  // Within PIPE_BUF, so a pipe that is not full takes it at once.
  char* end = fmt::format_to(line.data(), "{}{}-{:02}-{:02}{}{:02}:{:02}:{:02}.{:03}",
                             is_json ? R"({"time":")" : "[", static_cast<int>(date.year()),
                             static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                             is_json ? 'T' : ' ', time.hours().count(), time.minutes().count(),
                             time.seconds().count(), time.subseconds().count());
  end = is_json ? fmt::format_to(end, R"(Z","level":"critical","message":")")
                : fmt::format_to(end, "] [{}] [critical] ", kLoggerName);
  const auto plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\' ? c : '?'; };
  end = std::ranges::transform(Head(message), end, plain).out;
  end = fmt::format_to(end, "{}\n", is_json ? R"("})" : "");
  sink->WriteLast({line.data(), end});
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
