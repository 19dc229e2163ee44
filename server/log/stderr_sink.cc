#include "server/log/stderr_sink.h"

#include <poll.h>
#include <spdlog/details/os.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <thread>
#include <utility>

namespace opserve {
namespace {

constexpr size_t kMaxQueueBytes = 1 << 20;
constexpr int kPatienceMs = 1000, kPollMs = 2;

// By level.
constexpr std::array<std::string_view, spdlog::level::n_levels> kColours = {
    "\033[37m", "\033[36m", "\033[32m", "\033[1;33m", "\033[1;31m", "\033[1;41m", ""};
constexpr std::string_view kNoColour = "\033[m";

bool IsRegularFile() {
  struct stat status = {};
  return fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode);
}

bool AwaitWritable(int timeout_ms) {
  pollfd wanted{.fd = STDERR_FILENO, .events = POLLOUT};
  return poll(&wanted, 1, timeout_ms) > 0;
}

// There is nowhere to report a failure.
void Write(std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(STDERR_FILENO, text.data(), text.size());
    if (count > 0) {
      text.remove_prefix(count);
    } else if (count < 0 && errno == EAGAIN) {
      AwaitWritable(-1);
    } else if (count == 0 || errno != EINTR) {
      return;
    }
  }
}

}  // namespace

StderrSink::StderrSink(std::string logger_name)
    : logger_name_(std::move(logger_name)),
      is_file_(IsRegularFile()),
      has_colour_(isatty(STDERR_FILENO) != 0 && spdlog::details::os::is_color_terminal()) {
  if (is_file_) return;
  std::thread([this] {
    for (;;) {
      // One write for each, so that no other writer's line lands inside it.
      for (const std::string& line : TakeQueued()) {
        Write(line);
        ++written_count_;
      }
    }
  }).detach();
}

void StderrSink::AwaitQueued() const {
  // Other threads may go on logging. The count of dropped lines is queued late, so allow for it.
  const int64_t last = queued_count_ + 1;
  for (int idle_ms = 0; idle_ms < kPatienceMs;) {
    const int64_t written = written_count_;
    if (written >= std::min<int64_t>(last, queued_count_)) return;
    poll(nullptr, 0, kPollMs);
    idle_ms = written == written_count_ ? idle_ms + kPollMs : 0;
  }
}

void StderrSink::WriteLast(std::string_view line) const {
  AwaitQueued();
  if (AwaitWritable(kPatienceMs)) Write(line);
}

void StderrSink::sink_it_(const spdlog::details::log_msg& message) {
  if (is_file_) {
    Write(Format(message));
  } else if (queue_bytes_ < kMaxQueueBytes) {
    Enqueue(Format(message));
  } else {
    ++dropped_count_;
  }
}

std::string StderrSink::Format(const spdlog::details::log_msg& message) {
  spdlog::memory_buf_t text;
  formatter_->format(message, text);
  std::string line(text.data(), text.size());
  if (has_colour_ && message.color_range_end > message.color_range_start) {
    line.insert(message.color_range_end, kNoColour);
    line.insert(message.color_range_start, kColours[message.level]);
  }
  return line;
}

void StderrSink::Enqueue(std::string line) {
  queue_bytes_ += line.size();
  queue_.push_back(std::move(line));
  ++queued_count_;
  has_lines_.notify_one();
}

std::vector<std::string> StderrSink::TakeQueued() {
  std::unique_lock lock(mutex_);
  has_lines_.wait(lock, [this] { return !queue_.empty(); });
  if (const int64_t count = std::exchange(dropped_count_, 0); count > 0) {
    const std::string text =
        fmt::format("{} lines were dropped here, since the log was not read in time", count);
    Enqueue(Format({logger_name_, spdlog::level::warn, text}));
  }
  queue_bytes_ = 0;
  return std::exchange(queue_, {});
}

}  // namespace opserve
