// The server's log, which is spdlog's default logger, on standard error.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace opserve {

enum class LogFormat { kText, kJson };

// `level` is one of spdlog's names. As JSON, a line is one object. gRPC's lines join the log, so
// this comes before any use of gRPC. No line waits for the log's reader, but `exit` waits for
// the last ones while they are being read.
void StartLogging(LogFormat format, const std::string& level);

// The kinds of line that are written, beside critical ones. They may change at any time.
struct LogLevels {
  uint32_t verbosity = 0;  // Above 0, the level debug.
  bool info = true, warning = true, error = true;
};
LogLevels CurrentLogLevels();
void SetLogLevels(const LogLevels& levels);

// A critical line from a signal handler, after `StartLogging`. Async-signal-safe.
void LogCrash(std::string_view message);

// All of it may be a caller's text.
struct LoggedRequest {
  std::string_view method;  // An RPC's name, or a path.
  std::string_view model;
  std::string_view id;
  std::chrono::steady_clock::time_point start;
};

// At level debug, unless the status shows a bug.
void LogRequest(const LoggedRequest& request, const absl::Status& status);

}  // namespace opserve
