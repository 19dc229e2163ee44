// Serves a stream's requests side by side, so that they can share a batch, and replies in order.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace opserve {

// Each thread reads a request, handles it, waits for the one before and writes the response.
// Another starts whenever none is left to read, so a stream has only as many as its caller keeps
// busy.
template <typename Request, typename Response>
class OrderedStream {
 public:
  struct Steps {
    // Reads never overlap, and neither do writes. Nothing is read after the first false.
    std::function<bool(Request&)> read;
    std::function<Response(Request&)> handle;
    std::function<void(const Response&)> write;
    std::function<size_t(const Request&)> bytes_of;
    // Asked before each thread starts, with their number. Its calls never overlap.
    std::function<bool(size_t)> may_have_helpers = [](size_t) { return true; };
  };

  // Reading pauses while the requests without a reply reach either one.
  struct Window {
    size_t requests, bytes;
  };

  // Returns once the stream has ended, and every request has its reply.
  static void Serve(Steps steps, Window window) {
    OrderedStream stream(std::move(steps), window);
    stream.Work();
  }

 private:
  struct Job {
    Request request;
    size_t bytes = 0;
    std::future<void> previous_written;  // Invalid for the first.
    std::promise<void> written;
  };

  OrderedStream(Steps steps, Window window) : steps_(std::move(steps)), window_(window) {}

  void Work() {
    while (std::optional<Job> job = Read()) {
      const Response response = steps_.handle(job->request);
      if (job->previous_written.valid()) job->previous_written.wait();
      steps_.write(response);
      job->written.set_value();
      const std::lock_guard lock(load_mutex_);
      --load_.requests;
      load_.bytes -= job->bytes;
      load_fell_.notify_one();
    }
  }

  std::optional<Job> Read() {
    const std::lock_guard reading(read_mutex_);
    std::unique_lock lock(load_mutex_);
    load_fell_.wait(lock, [this] { return load_.bytes < window_.bytes; });
    lock.unlock();
    Job job;
    has_ended_ = has_ended_ || !steps_.read(job.request);
    if (has_ended_) return std::nullopt;
    job.bytes = steps_.bytes_of(job.request);
    job.previous_written = std::exchange(last_written_, job.written.get_future());

    lock.lock();
    load_.bytes += job.bytes;
    const bool all_are_busy = ++load_.requests > helpers_.size();
    if (all_are_busy && load_.requests < window_.requests) TryToAddHelper();
    return job;
  }

  void TryToAddHelper() {
    if (!steps_.may_have_helpers(helpers_.size() + 1)) return;
    try {
      helpers_.emplace_back([this] { Work(); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the others carry on.
    }
  }

  const Steps steps_;
  const Window window_;

  std::mutex load_mutex_;
  std::condition_variable load_fell_;
  Window load_{};

  std::mutex read_mutex_;  // Guards the rest.
  bool has_ended_ = false;
  std::future<void> last_written_;
  std::vector<std::jthread> helpers_;  // Last, since they use the rest.
};

}  // namespace opserve
