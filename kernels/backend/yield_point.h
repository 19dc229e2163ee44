// How a long kernel on the host is suspended and stopped. The run's yield point is thread-local, so
// no kernel passes it on. The CPU's thread pool yields between tiles, and a kernel whose single
// tiles may be long also calls Yield within them.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace opserve {

// One for each run. The thread that creates it is the run's own, and any other is a helper.
class YieldPoint {
 public:
  // Makes `point`, which may be null, the current one of this thread.
  class Scope {
   public:
    explicit Scope(YieldPoint* point);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    YieldPoint* const outer_;
  };

  static YieldPoint* Current();

  // `yield` blocks while the run is suspended, and fails if it is to stop. Both outlive the point.
  YieldPoint(const std::atomic<bool>& is_suspended, absl::FunctionRef<absl::Status()> yield)
      : is_suspended_(is_suspended), yield_(yield) {}

  // Whether to go on. A helper is never blocked. Once false, it stays so.
  bool Pass();

  bool is_suspended() const { return is_suspended_.load(std::memory_order_relaxed); }
  bool is_stopped() const { return is_stopped_.load(std::memory_order_relaxed); }
  // Why it stopped. Only for the run's own thread.
  const absl::Status& status() const { return status_; }

 private:
  const std::atomic<bool>& is_suspended_;
  const absl::FunctionRef<absl::Status()> yield_;
  const std::thread::id owner_ = std::this_thread::get_id();
  std::atomic<bool> is_stopped_ = false;
  std::chrono::steady_clock::time_point next_check_;
  absl::Status status_;
};

// Passes the current yield point, if any, which costs a reading of the clock. It may block, so the
// caller holds no lock. After false the kernel just returns: the run fails, and drops its output.
[[nodiscard]] bool Yield();

}  // namespace opserve
