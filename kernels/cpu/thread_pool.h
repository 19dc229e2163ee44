// The threads that all CPU kernels share, oneDNN's included.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <memory>

namespace opserve::cpu {

class ThreadPool {
 public:
  // The calling thread counts in `thread_count`, so a pool of 1 starts no thread.
  explicit ThreadPool(int thread_count);
  ~ThreadPool();

  int thread_count() const;

  // Whether the calling thread is inside the body of a loop, of any pool.
  static bool InLoop();

  // Calls `body(begin, end, worker)` on ranges that together cover [0, count), and returns when all
  // are done. `worker` is below thread_count(), and no two calls of one loop have the same one at
  // once, so it can index scratch memory. `item_cost` is roughly the nanoseconds that one item
  // takes: a cheap loop stays on the caller. Thread-safe; a loop inside a loop stays on its thread.
  // Where the ranges are cut depends on timing, so results must not depend on it.
  void ParallelFor(int64_t count, double item_cost,
                   absl::FunctionRef<void(int64_t begin, int64_t end, int worker)> body);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace opserve::cpu
