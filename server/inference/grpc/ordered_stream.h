// Serves a stream's requests side by side, so that they can share a batch, and replies in order.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace opserve {

// Each thread reads a request, handles it, waits for the one before and writes the response.
// Another starts whenever none is left to read, so a stream has only as many as its caller keeps
// busy.
//
// The requests of a named lane are handled one after another, and their replies wait for no other
// lane's: a sequence that waits for a slot must not hold up the one that could free it.
template <typename Request, typename Response>
class OrderedStream {
 public:
  struct Steps {
    // Reads never overlap, and neither do writes. Nothing is read after the first false.
    std::function<bool(Request&)> read;
    std::function<Response(Request&)> handle;
    std::function<void(const Response&)> write;
    std::function<size_t(const Request&)> bytes_of;
    std::function<std::string(const Request&)> lane_of = [](const Request&) { return ""; };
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
  // Requests that wait in their lanes need no thread, and have this window of their own. Each
  // counts for what no quota may be covering.
  static constexpr size_t kQueuedBytes = 8 << 20, kLeastBytes = 1 << 10, kMostBytes = 64 << 10;

  struct Job {
    size_t queued_bytes() const { return std::clamp(bytes, kLeastBytes, kMostBytes); }

    Request request;
    size_t bytes = 0;
    std::string lane;
    std::future<void> previous_written;  // Invalid for the first, and in a lane.
    std::promise<void> written;
  };

  OrderedStream(Steps steps, Window window) : steps_(std::move(steps)), window_(window) {}

  void Work() {
    for (std::optional<Job> job; job || (job = Read());) job = Answer(*std::move(job));
  }

  // Gives the next of its lane, if one waits.
  std::optional<Job> Answer(Job job) {
    const Response response = steps_.handle(job.request);
    if (job.previous_written.valid()) job.previous_written.wait();
    std::unique_lock writing(write_mutex_);
    steps_.write(response);
    writing.unlock();
    job.written.set_value();

    const std::lock_guard lock(load_mutex_);
    load_.bytes -= job.bytes;
    load_fell_.notify_one();
    const auto lane = lanes_.find(job.lane);
    if (lane == lanes_.end() || lane->second.empty()) {
      lanes_.erase(job.lane);
      --load_.requests;
      return std::nullopt;
    }
    Job next = std::move(lane->second.front());
    lane->second.pop_front();
    queued_bytes_ -= next.queued_bytes();
    return next;
  }

  // The next request that can start.
  std::optional<Job> Read() {
    const std::lock_guard reading(read_mutex_);
    for (std::unique_lock lock(load_mutex_);;) {
      load_fell_.wait(
          lock, [this] { return load_.bytes < window_.bytes && queued_bytes_ < kQueuedBytes; });
      lock.unlock();
      Job job;
      has_ended_ = has_ended_ || !steps_.read(job.request);
      if (has_ended_) return std::nullopt;
      job.bytes = steps_.bytes_of(job.request);
      job.lane = steps_.lane_of(job.request);

      lock.lock();
      load_.bytes += job.bytes;
      if (job.lane.empty()) {
        job.previous_written = std::exchange(last_written_, job.written.get_future());
      } else if (const auto [lane, is_new] = lanes_.try_emplace(job.lane); !is_new) {
        queued_bytes_ += lane->second.emplace_back(std::move(job)).queued_bytes();
        continue;
      }
      const bool all_are_busy = ++load_.requests > helpers_.size();
      if (all_are_busy && load_.requests < window_.requests) TryToAddHelper();
      return job;
    }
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
  std::map<std::string, std::deque<Job>> lanes_;  // Those that run, with what waits in each.
  size_t queued_bytes_ = 0;

  std::mutex write_mutex_;

  std::mutex read_mutex_;  // Guards the rest.
  bool has_ended_ = false;
  std::future<void> last_written_;
  std::vector<std::jthread> helpers_;  // Last, since they use the rest.
};

}  // namespace opserve
