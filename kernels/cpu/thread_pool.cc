#include "kernels/cpu/thread_pool.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace opserve::cpu {
namespace {

// Sharing a loop costs about a microsecond while the workers spin, and several once they sleep.
constexpr double kMinSharedNanoseconds = 12'000;
constexpr double kMinRangeNanoseconds = 3'000;
// Long enough to bridge the gap between two steps of a plan.
constexpr std::chrono::microseconds kSpinTime{200};

thread_local bool in_loop = false;

class LoopScope {
 public:
  LoopScope() : outer_(std::exchange(in_loop, true)) {}
  ~LoopScope() { in_loop = outer_; }

 private:
  bool outer_;
};

// Whether `ready` came true within kSpinTime. Yields often, in case cores are scarce.
template <typename Predicate>
bool SpinUntil(Predicate ready) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 64; ++i) {
      if (ready()) return true;
      hwy::Pause();
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// Lives on its caller's stack.
struct Loop {
  absl::FunctionRef<void(int64_t, int64_t, int)> body;
  int64_t count;
  int64_t min_range;
  int thread_count;
  std::atomic<int64_t> next = 0;
  std::atomic<int> helpers = 0;  // Changed only with the pool's mutex held.

  // Ranges shrink towards the end, so that a thread that starts late or is preempted delays little.
  void Drain(int worker) {
    const LoopScope scope;
    int64_t begin = next.load(std::memory_order_relaxed);
    while (begin < count) {
      const int64_t share = (count - begin) / (int64_t{2} * thread_count);
      const int64_t end = std::min(count, begin + std::max(min_range, share));
      if (!next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
      body(begin, end, worker);
      begin = next.load(std::memory_order_relaxed);
    }
  }
};

}  // namespace

class ThreadPool::Impl {
 public:
  explicit Impl(int thread_count) {
    for (int worker = 1; worker < thread_count; ++worker) {
      workers_.emplace_back([this, worker] { Serve(worker); });
    }
  }

  ~Impl() {
    {
      const auto lock = Lock();
      stopping_ = true;
    }
    work_arrived_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  int thread_count() const { return static_cast<int>(workers_.size()) + 1; }

  // The caller works too, and never waits for a worker that has not begun.
  void Run(Loop& loop) {
    {
      const auto lock = Lock();
      open_loops_.push_back(&loop);
      has_work_ = true;
    }
    const int64_t spare_ranges = (loop.count - 1) / loop.min_range;
    if (std::cmp_greater_equal(spare_ranges, workers_.size())) {
      work_arrived_.notify_all();
    } else {
      for (int64_t i = 0; i < spare_ranges; ++i) work_arrived_.notify_one();
    }
    loop.Drain(0);
    {
      const auto lock = Lock();
      Close(loop);
    }
    const auto alone = [&] { return loop.helpers == 0; };
    if (SpinUntil(alone)) return;
    auto lock = Lock();
    helper_left_.wait(lock, alone);
  }

 private:
  // The mutex is held for nanoseconds, so sleeping on it is rarely worth a system call.
  std::unique_lock<std::mutex> Lock() {
    for (int i = 0; i < 64; ++i) {
      if (mutex_.try_lock()) return {mutex_, std::adopt_lock};
      hwy::Pause();
    }
    return std::unique_lock(mutex_);
  }

  // Needs the mutex.
  void Close(Loop& loop) {
    std::erase(open_loops_, &loop);
    has_work_ = !open_loops_.empty();
  }

  void Serve(int worker) {
    const auto wanted = [this] { return has_work_ || stopping_; };
    while (true) {
      const bool awake = SpinUntil(wanted);
      auto lock = Lock();
      if (!awake && !wanted()) work_arrived_.wait(lock);
      if (stopping_) return;
      if (open_loops_.empty()) continue;
      Loop& loop = *open_loops_[worker % open_loops_.size()];
      ++loop.helpers;
      lock.unlock();

      loop.Drain(worker);

      lock = Lock();
      Close(loop);
      if (--loop.helpers == 0) helper_left_.notify_all();  // The loop may be gone by now.
    }
  }

  std::mutex mutex_;
  std::condition_variable work_arrived_, helper_left_;
  std::vector<Loop*> open_loops_;
  // Written with the mutex held, and atomic for those who spin.
  std::atomic<bool> has_work_ = false, stopping_ = false;
  std::vector<std::thread> workers_;
};

ThreadPool::ThreadPool(int thread_count) : impl_(std::make_unique<Impl>(thread_count)) {}
ThreadPool::~ThreadPool() = default;

int ThreadPool::thread_count() const { return impl_->thread_count(); }

bool ThreadPool::InLoop() { return in_loop; }

void ThreadPool::ParallelFor(int64_t count, double item_cost,
                             absl::FunctionRef<void(int64_t, int64_t, int)> body) {
  if (count <= 0) return;
  if (count == 1 || in_loop || thread_count() == 1 ||
      static_cast<double>(count) * item_cost < kMinSharedNanoseconds) {
    const LoopScope scope;
    body(0, count, 0);
    return;
  }
  const auto min_range = static_cast<int64_t>(std::ceil(kMinRangeNanoseconds / item_cost));
  Loop loop{body, count, std::max<int64_t>(min_range, 1), thread_count()};
  impl_->Run(loop);
}

}  // namespace opserve::cpu
