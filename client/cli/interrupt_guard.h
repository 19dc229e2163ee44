// Tidies up when the user presses Ctrl-C.
#pragma once

#include <functional>
#include <thread>
#include <vector>

namespace opserve::client::cli {

// While it lives, SIGINT, SIGTERM and SIGHUP first run `tidy_up` on another thread, and then end
// the process as they would have. The same signal again does not wait. One may exist at a time.
class InterruptGuard {
 public:
  explicit InterruptGuard(std::function<void()> tidy_up);
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  // Does not return once a signal has come.
  ~InterruptGuard();

 private:
  std::vector<int> signals_;
  std::thread thread_;
};

}  // namespace opserve::client::cli
