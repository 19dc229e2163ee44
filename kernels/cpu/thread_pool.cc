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

#include "kernels/backend/yield_point.h"

namespace opserve::cpu {
namespace {

// Sharing a loop costs about a microsecond while the workers spin, and several once they sleep.
constexpr double kMinSharedNanoseconds = 12'000;
constexpr double kMinRangeNanoseconds = 3'000;
// A run yields between ranges, in loops that are long enough to hide the cost of that.
constexpr double kMaxRangeNanoseconds = 10'000'000, kMinYieldingNanoseconds = 1'000'000;
constexpr std::chrono::milliseconds kYieldInterval{5};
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

int64_t ItemsIn(double nanoseconds, double item_cost, int64_t count) {
  return static_cast<int64_t>(
      std::clamp(std::ceil(nanoseconds / item_cost), 1.0, static_cast<double>(count)));
}

// Lives on its caller's stack.
struct Loop {
  absl::FunctionRef<void(int64_t, int64_t, int)> body;
  int64_t count;
  int64_t min_range, max_range;
  int thread_count;
  YieldPoint* yield_point;  // Or null.
  bool yields;
  std::atomic<int64_t> next = 0;
  // Changed only with the pool's mutex held.
  std::atomic<int> helpers = 0;
  std::atomic<bool> is_open = false;

  bool has_items_left() const { return next.load(std::memory_order_relaxed) < count; }

  // Ranges shrink towards the end, so that a thread that starts late or is preempted delays little.
  // False if none was left.
  bool RunRange(int worker) {
    int64_t begin = next.load(std::memory_order_relaxed);
    while (begin < count) {
      const int64_t share = (count - begin) / (int64_t{2} * thread_count);
      const int64_t end = std::min(count, begin + std::clamp(share, min_range, max_range));
      if (!next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
      body(begin, end, worker);
      return true;
    }
    return false;
  }

  // A worker leaves the loop of a suspended run, so that it is free for others.
  void Help(int worker) {
    const LoopScope scope;
    const YieldPoint::Scope yielding(yield_point);
    const auto is_wanted = [&] {
      return !yields || !(yield_point->is_suspended() || yield_point->is_stopped());
    };
    while (is_wanted() && RunRange(worker)) {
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
    Open(loop);
    while (loop.RunRange(0)) {
      if (!loop.yields) continue;
      if (!loop.yield_point->Pass()) break;
      if (!loop.is_open && loop.has_items_left()) Open(loop);  // The run has been suspended.
    }
    {
      const auto lock = Lock();
      Close(loop);
    }
    const auto alone = [&] { return loop.helpers == 0; };
    if (SpinUntil(alone)) return;
    // Only this thread can learn of a cancellation, which helpers in long tiles then see.
    for (auto lock = Lock(); !helper_left_.wait_for(lock, kYieldInterval, alone);) {
      lock.unlock();
      if (loop.yield_point != nullptr) loop.yield_point->Pass();
      lock.lock();
    }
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

  void Open(Loop& loop) {
    {
      const auto lock = Lock();
      open_loops_.push_back(&loop);
      loop.is_open.store(true, std::memory_order_relaxed);
      has_work_ = true;
    }
    const int64_t spare_ranges = (loop.count - 1) / loop.min_range;
    if (std::cmp_greater_equal(spare_ranges, workers_.size())) {
      work_arrived_.notify_all();
    } else {
      for (int64_t i = 0; i < spare_ranges; ++i) work_arrived_.notify_one();
    }
  }

  // Needs the mutex.
  void Close(Loop& loop) {
    loop.is_open.store(false, std::memory_order_relaxed);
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

      loop.Help(worker);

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
  YieldPoint* const yield_point = YieldPoint::Current();
  // An earlier loop of a stopped kernel may not have written what this one reads.
  if (count <= 0 || (yield_point != nullptr && yield_point->is_stopped())) return;
  const double cost = static_cast<double>(count) * item_cost;
  const bool is_shared =
      count > 1 && !in_loop && thread_count() > 1 && cost >= kMinSharedNanoseconds;
  const bool yields = yield_point != nullptr && cost >= kMinYieldingNanoseconds;
  const int64_t max_range = yields ? ItemsIn(kMaxRangeNanoseconds, item_cost, count) : count;
  const LoopScope scope;
  if (is_shared) {
    const int64_t min_range = ItemsIn(kMinRangeNanoseconds, item_cost, count);
    Loop loop{body, count, min_range, max_range, thread_count(), yield_point, yields};
    impl_->Run(loop);
    return;
  }
  for (int64_t begin = 0; begin < count; begin += max_range) {
    body(begin, std::min(count, begin + max_range), 0);
    if (yields && !yield_point->Pass()) return;
  }
}

}  // namespace opserve::cpu
