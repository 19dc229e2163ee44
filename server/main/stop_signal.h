// SIGTERM and SIGINT. They are waited for and not handled, which also works as PID 1.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace opserve {

// Thread-safe.
class StopSignal {
 public:
  // To be called once, before any thread starts. The result lives as long as the process.
  static StopSignal& Install();

  // Until this is called there is nothing to drain, so a signal ends the process at once, as a
  // second one always does.
  void DeferStops() { is_deferring_ = true; }
  // Acts as a first signal. `exit_code` is for the process to end with, if it is ended from here.
  void Request(int exit_code);
  // Whether a stop has been requested, by the end of `patience`.
  bool Await(std::chrono::milliseconds patience);
  // gRPC waits for every handler, and nothing can stop a kernel that is running.
  void ExitAtTheLatestAfter(std::chrono::duration<double> delay);

 private:
  StopSignal() = default;

  std::atomic<bool> is_deferring_ = false;
  std::atomic<int> exit_code_ = 0;
  std::mutex mutex_;
  std::condition_variable requested_;
  bool is_requested_ = false;
};

}  // namespace opserve
