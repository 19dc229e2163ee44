// Standard error, written so that a reader that has stopped holds up no thread that logs.
#pragma once

#include <spdlog/sinks/base_sink.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace opserve {

// A regular file is written at once. For a pipe, a socket or a terminal, lines wait for a thread
// that may block: O_NONBLOCK would also apply to the other processes that write there. Lines that
// find the queue full are dropped, and one that counts them takes their place.
//
// Thread-safe. It must live until the process ends.
class StderrSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit StderrSink(std::string logger_name);

  // These give up once the reader has taken nothing for a second. Both are async-signal-safe.
  void AwaitQueued() const;
  void WriteLast(std::string_view line) const;

 private:
  void sink_it_(const spdlog::details::log_msg& message) override;
  void flush_() override {}

  // These need `mutex_`.
  std::string Format(const spdlog::details::log_msg& message);
  void Enqueue(std::string line);

  std::vector<std::string> TakeQueued();

  const std::string logger_name_;
  const bool is_file_, has_colour_;
  std::atomic<int64_t> queued_count_ = 0, written_count_ = 0;

  // These need `mutex_`.
  std::condition_variable has_lines_;
  std::vector<std::string> queue_;
  size_t queue_bytes_ = 0;
  int64_t dropped_count_ = 0;
};

}  // namespace opserve
